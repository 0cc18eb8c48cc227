package protected

import "testing"

func TestWithin(t *testing.T) {
	for path, want := range map[string]bool{
		".git":                               true,
		".git/hooks/pre-commit":              true,
		".git/config":                        true,
		".git/commondir":                     true,
		".git/modules/a/b/config":            true,
		".git/worktrees/w/config.worktree":   true,
		"sub/.git/hooks":                     true,
		"app/.vscode/tasks.json":             true,
		".config/systemd/user/a.service":     true,
		".git/index":                         false,
		".git/config.lock":                   false,
		".git/refs/heads/config":             false,
		".git/modules/config/HEAD":           false,
		".git/modules/a/refs/heads/hooks/v2": false,
		".config/nextest.toml":               false,
		"src/hooks/config":                   false,
	} {
		if got := Within(path); got != want {
			t.Errorf("Within(%q) = %v, want %v", path, got, want)
		}
	}
}
