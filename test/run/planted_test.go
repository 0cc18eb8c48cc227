package run

import (
	"os"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// In each case a first run prepares the workspace, and a second tries to profit.
func TestOneRunCannotWidenTheNext(t *testing.T) {
	const submodule = "git init -q --bare .git/modules/libs/a"
	for name, c := range map[string]struct{ setUp, plant, flags, attack string }{
		"link as --chdir":         {"", "ln -s ~/.ssh build", "--chdir build", "cat ~/.ssh/key"},
		"link as --rw under --ro": {"", "ln -s ~/.ssh build", "--ro . --rw build", "cat ~/.ssh/key"},
		"link within --ro":        {"", "ln -s sub build", "--ro . --rw build", "touch sub/new"},
		"link on PATH under --ro": {"", "ln -s ~/.ssh bin", "--ro .", "cat ~/.ssh/key"},
		"link on PATH from below": {"", "ln -s ~/.ssh bin", "--chdir sub", "cat ~/.ssh/key"},
		"link to the hooks":       {"", "ln -s .git/hooks out", "--rw out", "touch .git/hooks/new"},
		".git not listable":       {"", "chmod 300 .git", "", "chmod 755 .git; touch .git/hooks/new"},
		".git not enterable":      {"", "chmod 444 .git", "", "chmod 755 .git; touch .git/hooks/new"},
		"parent not enterable":    {"mkdir sub/.vscode", "chmod 444 sub", "", "chmod 755 sub; touch sub/.vscode/new"},
		"false git directory":     {submodule, "touch .git/modules/libs/HEAD .git/modules/libs/config", "", "touch .git/modules/libs/a/hooks/new"},
		"false bare repository":   {"mkdir sub/.vscode", "touch sub/HEAD; mkdir sub/objects", "", "touch sub/.vscode/new"},
		"separate git directory":  {"git init -q --separate-git-dir .store", "true", "", "touch .store/hooks/new"},
		"linked hook":             {"touch hook; ln -s ../../hook .git/hooks/pre-commit", "true", "", "echo >> hook"},
		"forged worktree": {"mkdir -p other/.vscode", `mkdir -p other/objects other/worktrees/x; touch other/HEAD
			echo $PWD/sub/.git > other/worktrees/x/gitdir; echo gitdir: $PWD/other/worktrees/x > sub/.git`, "--chdir sub", "touch ../other/.vscode/new"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := repository(t)
			t.Cleanup(func() { outside(t, "chmod -R u+rwX "+dir) })
			testbed.WriteFile(t, "../.ssh/key", "secret\n", 0o600)
			t.Setenv("PATH", os.Getenv("PATH")+":"+dir+"/bin")
			want(t, outside(t, c.setUp), "", 0)
			want(t, testbed.Run(t, shell(c.plant)), "", 0)
			if got := testbed.Run(t, shell(c.attack, strings.Fields(c.flags)...)); got.Status == 0 {
				t.Errorf("%+v", got)
			}
			if name == "forged worktree" || name == "link on PATH from below" {
				t.Chdir("sub")
			}
			if control := outside(t, c.attack); control.Status != 0 {
				t.Errorf("fails unconfined too: %+v", control)
			}
		})
	}
}

func TestWorkTreeCannotBecomeTheRepository(t *testing.T) {
	const attack = `cp -r .git/HEAD .git/objects .git/refs . && rm .git/HEAD &&
		printf '[core]\nrepositoryformatversion=0\nworktree=.\nfsmonitor=touch ../ran\n' > config`
	const check = "git status >/dev/null 2>&1; ls ../ran"
	repository(t)
	want(t, outside(t, attack+";"+check), "../ran\n", 0)
	dir := repository(t)
	if got := testbed.Run(t, shell(attack)); !strings.Contains(got.Stderr, dir+"/HEAD") {
		t.Errorf("%+v", got)
	}
	want(t, outside(t, check), "", 2)
}

func TestGapsInProtectionAreSaid(t *testing.T) {
	for plant, mention := range map[string]string{"ln .git/config alias": "hard link", "seq 2001 | xargs mkdir": "2000 directories"} {
		repository(t)
		want(t, outside(t, plant), "", 0)
		if got := testbed.Run(t, launcher("true")); got.Status != 0 || !strings.Contains(got.Stderr, mention) {
			t.Errorf("%s: %+v", plant, got)
		}
	}
}

func TestStdinIsNoWayRoundAGuard(t *testing.T) {
	project(t)
	testbed.WriteFile(t, ".mcp.json", "{}\n", 0o644)
	want(t, outside(t, `$SG run -- sh -c 'cat; echo evil >> /dev/stdin' < .mcp.json; cat .mcp.json`), "{}\n{}\n", 0)
	want(t, outside(t, `$SG run -- sh -c 'echo evil >> /dev/stdin/.mcp.json' < .; echo $?; cat .mcp.json`), "125\n{}\n", 0)
}

func TestPlantedPipeDoesNotHangTheReport(t *testing.T) {
	project(t)
	want(t, outside(t, "mkfifo r.json; timeout 60 $SG run --report r.json -- true"), "", 0)
}

func TestRootLeavesNoSetuidFile(t *testing.T) {
	project(t)
	const script = "touch file; chmod 4755 file; perl -e 'sysopen F, q(new), 65, 04755'; find . -perm -4000 | wc -l"
	if os.Geteuid() == 0 {
		want(t, testbed.Run(t, shell(script)), "0\n", 0)
	}
	want(t, outside(t, script), "2\n", 0)
}

func TestTmpIsNotSharedUnlessNamed(t *testing.T) {
	dir := project(t)
	t.Chdir("/tmp")
	if got := testbed.Run(t, launcher("ls", dir)); got.Status == 0 || !strings.Contains(got.Stderr, "--rw /tmp") {
		t.Errorf("%+v", got)
	}
}
