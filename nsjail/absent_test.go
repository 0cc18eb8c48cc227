package nsjail

import (
	"io"
	"os"
	"os/exec"
	"testing"
)

func TestAbsentProtectedPathCannotBeMade(t *testing.T) {
	for name, c := range map[string]struct{ setUp, attack string }{
		"no parent":       {"", "mkdir -p a/b/c && touch a/b/c/f"},
		"as a file":       {"mkdir -p a/b", "rmdir a/b/c; touch a/b/c && test -f a/b/c"},
		"parent replaced": {"mkdir -p a/b", "mkdir -p new/b/c && touch new/b/c/f && mv a old && mv new a"},
		"parent a file":   {"touch a", "rm a && mkdir -p a/b/c"},
		"parent a link":   {"ln -s real a", "mkdir -p real/b/c && touch a/b/c/f"},
		"link replaced":   {"ln -s real a", "rm a && mkdir -p a/b/c"},
		"parent locked":   {"mkdir -m 500 a", "chmod 700 a && mkdir -p a/b/c && touch a/b/c/f"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(0, exec.Command("sh", "-c", c.setUp).Run())
			cmd := Command(t.Context(), "sh", "-c", c.attack)
			cmd.Protected = []string{"a/b/c"}
			if err := cmd.Run(); cmd.Report() == nil || err == nil {
				t.Errorf("confined: %v", err)
			}
			if _, err := os.Lstat("a/b/c"); err == nil {
				t.Error("it is there afterwards")
			}
			if out, err := exec.Command("sh", "-c", c.attack).CombinedOutput(); err != nil {
				t.Errorf("fails unconfined too: %s", out)
			}
		})
	}
}

func TestPlaceholderLastsUntilTheLastRunEnds(t *testing.T) {
	t.Chdir(t.TempDir())
	start := func(script string) (*Cmd, io.Closer) {
		input, gate := io.Pipe()
		cmd := Command(t.Context(), "sh", "-c", "cat; "+script)
		cmd.Protected, cmd.Stdin = []string{"a/b"}, input
		must(0, cmd.Start())
		return cmd, gate
	}
	first, endFirst := start("touch a/beside && rm a/beside")
	second, endSecond := start("mkdir -p a/b; ! touch a/b/f")
	must(0, endFirst.Close())
	must(0, first.Wait())
	must(0, endSecond.Close())
	if err := second.Wait(); err != nil {
		t.Errorf("the second run could write: %v", err)
	}
	if left := must(os.ReadDir(".")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
