package workspace_test

import (
	"testing"
)

// A large workspace's sandbox is built from the last launch's survey, while that is checked.
func TestALargeWorkspaceIsGuardedAsItIsNow(t *testing.T) {
	const large = "mkdir $(seq -f d%g 150); touch d1/.envrc; sleep 0.05"
	for name, c := range map[string]struct{ between, write, guarded string }{
		"unchanged":             {"true", "d2/new", "d1/.envrc"},
		"after a commit":        {"touch d2/file; git add d2; git commit -qm more", "d2/new", "d1/.envrc"},
		"a new name":            {"touch d7/.envrc", "d2/new", "d7/.envrc"},
		"a name that has gone":  {"mv d1/.envrc d7", "d1/.envrc", "d7/.envrc"},
		"a replaced file":       {"touch d1/new; mv d1/new d1/.envrc", "d2/new", "d1/.envrc"},
		"a replaced directory":  {"mv d1 d0; ln -s d0 d1", "d1/new", "d0/.envrc"},
		"a name in a new place": {"mkdir d7/new; touch d7/new/.envrc", "d7/new/file", "d7/new/.envrc"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, large)
			p.must(p.inside("true"))
			p.expect("ls ~/.local/state/spawnguard/workspace/surveys | wc -l", "1\n")
			p.outside(c.between)
			script := "echo made >" + c.write + "; (echo planted >>" + c.guarded + ") || true; cat " + c.write + " " + c.guarded
			if inside := p.must(p.inside(script)); inside.Stdout != "made\n" {
				t.Errorf("%+v", inside)
			}
			p.expect(script, "made\nplanted\n")
		})
	}
}

func TestALargeWorkspaceHasTheConfigurationOfNow(t *testing.T) {
	p := newProject(t, "mkdir $(seq -f d%g 150); sleep 0.05")
	p.must(p.inside("true"))
	p.outside("git config user.name Later")
	p.says(p.must(p.inside("git config user.name; git remote add origin https://example.com/a")).Stdout, "Later")
	p.expect("git config user.name; git remote", "Later\norigin\n")
}
