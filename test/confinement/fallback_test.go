package confinement

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// withoutNamespaces runs a script that may write only its own directories.
func withoutNamespaces(t *testing.T, script string, flags ...string) testbed.Result {
	t.Helper()
	refusing := hosts[slices.IndexFunc(hosts, func(h host) bool { return h.name == "unshare-refused" })]
	return testbed.Run(t, refusing.command(slices.Concat(
		[]string{testbed.Program("spawnguard"), "run", "--require", "landlock", "--ro", "."}, flags, []string{"--", "sh", "-ec", script})...))
}

func unconfined(t *testing.T, script string) testbed.Result {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
	return testbed.Run(t, cmd)
}

func TestACommandsOwnFilesChangeWithoutNamespaces(t *testing.T) {
	const script = `cd $TMPDIR; mkdir d; touch d/f; chmod 741 d/f; touch -t 200102030405 d/f; chown $(id -u):$(id -g) d/f
		ln -s f d/l; touch -h -t 200203040506 d/l; chown -h $(id -u) d/l; chmod 750 $PWD/d
		cp -a d copy; tar cf a.tar d; mkdir x; tar xpf a.tar -C x; sed -i s/a/b/ copy/f; touch -r d/f copy/f
		stat -c '%n %a %Y' d/f d/l copy/f x/d/f; stat -c %a d x/d; chmod 600 absent 2>&1 | grep -c 'No such'`
	newWorld(t)
	want := unconfined(t, script)
	flags := [][]string{nil}
	if os.Geteuid() == 0 {
		flags = append(flags, []string{"--user", "54321:54321", "--named-only", "--chdir", "/usr"})
	}
	for _, flags := range flags {
		if got := withoutNamespaces(t, script, flags...); got != want || want.Status != 0 {
			t.Errorf("%v: got %+v, want %+v", flags, got, want)
		}
	}
}

func TestOtherFilesDoNotChangeWithoutNamespaces(t *testing.T) {
	for _, script := range []string{
		"chmod 600 file", "touch -c -t 200102030405 file", "chown $(id -u) file",
		"ln -s $PWD/file $TMPDIR/link; chmod 600 $TMPDIR/link", "chmod 600 $TMPDIR/../../../../../../..$PWD/file",
		"chmod 600 /proc/self/fd/3 3<file", "chmod 600 /proc/self/cwd/file",
	} {
		t.Run(script, func(t *testing.T) {
			newWorld(t)
			var before, after unix.Stat_t
			must(0, unix.Stat("file", &before))
			got := withoutNamespaces(t, script)
			if must(0, unix.Stat("file", &after)); got.Status == 0 || got.Status == 125 || after.Ctim != before.Ctim {
				t.Errorf("%+v", got)
			}
			if control := unconfined(t, script); control.Status != 0 {
				t.Errorf("fails unconfined too: %+v", control)
			}
		})
	}
}

func TestInitLendsNoPrivilege(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root's init has any")
	}
	newWorld(t)
	for _, action := range []string{"chown 54321", "chmod u+s"} {
		script := "touch $TMPDIR/f; echo made; " + action + " $TMPDIR/f"
		if got, control := withoutNamespaces(t, script), unconfined(t, script); got.Status == 0 || got.Stdout != "made\n" || control.Status != 0 {
			t.Errorf("%s: %+v; unconfined, %+v", action, got, control)
		}
	}
}

func TestOnlyItsOwnProcessesAreScheduledWithoutNamespaces(t *testing.T) {
	newWorld(t)
	other := exec.Command("sleep", "300")
	must(0, other.Start())
	defer func() { _, _ = other.Process.Kill(), other.Wait() }()
	for _, action := range []string{"taskset -p 1 ", "renice -n 5 -p ", "ionice -c 3 -p "} {
		for _, flags := range [][]string{nil, {"--rw", t.TempDir()}} {
			if got := withoutNamespaces(t, action+"$$; sleep 300 & "+action+"$!", flags...); got.Status != 0 {
				t.Errorf("%s its own: %+v", action, got)
			}
			for _, target := range []string{strconv.Itoa(other.Process.Pid), "$PPID"} {
				if got := withoutNamespaces(t, action+target, flags...); got.Status == 0 {
					t.Errorf("%s %s: %+v", action, target, got)
				}
			}
		}
		if control := unconfined(t, action+strconv.Itoa(other.Process.Pid)); control.Status != 0 {
			t.Errorf("fails unconfined too: %+v", control)
		}
	}
}

func TestAProcessSetsOnlyItsOwnLimitsWithoutNamespaces(t *testing.T) {
	newWorld(t)
	self := must(os.Executable())
	for script, works := range map[string]bool{"ulimit -n 100": true, self + " probe limit 0": true, self + " probe limit $$; true": false} {
		if got, control := withoutNamespaces(t, script, "--ro", self), unconfined(t, script); (got.Status == 0) != works || control.Status != 0 {
			t.Errorf("%s: %+v; unconfined, %+v", script, got, control)
		}
	}
}

// A process has room for one listener, and the outer sandbox has taken it.
func TestReferredCallsAreRefusedInASecondSandbox(t *testing.T) {
	newWorld(t)
	launcher := testbed.Program("spawnguard")
	inner := launcher + ` run --require landlock --ro . -- sh -c 'echo >$TMPDIR/f && echo made && chmod 600 $TMPDIR/f'`
	if got := withoutNamespaces(t, inner, "--ro", launcher); got.Status != 1 || got.Stdout != "made\n" {
		t.Errorf("%+v", got)
	}
}
