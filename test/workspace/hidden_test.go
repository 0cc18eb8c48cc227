package workspace_test

import (
	"regexp"
	"testing"
)

const (
	private = `benign priv/k; benign src/s; commit; git switch -qc none; git rm -qr priv; commit
		git switch -qc other main; echo : >>priv/k; benign priv/new; commit; git switch -q main;`
	commitAll = "echo two >file; git commit -qam x"
	tracked   = "git ls-tree -r @; git ls-files -v; git status --porcelain"
)

var advice = regexp.MustCompile(`git -C .*`)

func TestHiddenPathsThatGitLosesAreNamed(t *testing.T) {
	for name, c := range map[string]struct {
		before, meanwhile, work string
		said                    bool
	}{
		"committed outside": {"", "benign priv/n; commit", commitAll, true},
		"first tracked":     {"git switch -q none; mkdir priv", "benign priv/n; commit", commitAll, true},
		"sparse status":     {"git sparse-checkout set src priv", "git status", commitAll, false},
		"sparse set":        {"", "", "git sparse-checkout set src priv;" + commitAll, false},
		"read-tree":         {"", "", "git read-tree HEAD;" + commitAll, true},
		"added":             {"", "", "git read-tree HEAD; git add -A", true},
		"there and back":    {"", "", "git switch -q none; git switch -q main;" + commitAll, true},
		"switch":            {"", "", "git switch -q other", true},
		"untracked before":  {"git rm -q --cached priv/k; echo priv >.git/info/exclude", "", commitAll, false},
	} {
		for _, staged := range []bool{false, true} {
			if staged && c.meanwhile != "" {
				continue
			}
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				control, p := newProject(t, private+c.before), newProject(t, private+c.before)
				control.outside(c.meanwhile + "\n" + c.work)
				flags := []string{"--hide", "priv"}
				if staged {
					flags = append(flags, "--stage", "../stage")
				}
				run := p.start("pause; set +e;"+c.work, flags...)
				p.outside(c.meanwhile)
				said := run.finish()
				if staged {
					p.must(p.spawnguard("apply", "../stage"))
				}
				commands := advice.FindAllString(said, -1)
				if c.said != (commands != nil) {
					t.Errorf("staged %v: %q", staged, said)
				}
				for _, command := range commands {
					p.outside(command + "; git commit -q --allow-empty -m restored")
				}
				p.expect(tracked, control.outside(tracked))
			})
		}
	}
}

func TestADeletionOnABranchThatWasLeftIsNamed(t *testing.T) {
	p := newProject(t, private+"git branch twin")
	p.says(p.inside("git read-tree HEAD;"+commitAll+"; git switch -q twin", "--hide", "priv").Stderr, "a new commit has lost it")
}
