package bwrap_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// probed is a trial of options, after which the probe runs.
func probed(options string) trial {
	return trial{args: append(words(system+options+" --proc /p"), "sh", "-c", probe)}
}

// Each of these is followed by the probe, which must run.
var working = []string{
	"", "--argv0 other", "--level-prefix", "--not-a-security-boundary",
	"--unshare-all", "--unshare-all --share-net", "--share-net --unshare-net", "--unshare-user", "--unshare-user-try",
	"--unshare-ipc", "--unshare-pid", "--unshare-uts", "--unshare-cgroup", "--unshare-cgroup-try",
	"--unshare-user --disable-userns", "--unshare-user --disable-userns --assert-userns-disabled --dev /dev --unshare-pid",
	"--unshare-user --uid 7", "--unshare-user --gid +8", "--unshare-user --uid 1 --uid 0 --gid 0", "--unshare-user --uid 7 --gid 8 --dev /dev",
	"--unshare-uts --hostname box", "--unshare-uts --hostname ''",
	"--chdir /usr/lib", "--chdir usr", "--chdir / --chdir /bin", "--setenv HOME /nowhere", "--unsetenv HOME",
	"--clearenv", "--setenv A 1 --clearenv --setenv B 2", "--setenv KEPT 2 --setenv NEW ''", "--unsetenv KEPT --unsetenv ABSENT",
	"--file 3 /lock --lock-file /lock", "--sync-fd 3", "--sync-fd 77", "--sync-fd 3 --unshare-pid --as-pid-1",
	"--bind dir /a/b", "--bind file /a/b", "--bind link /a", "--bind dir/../file /a", "--bind-try dir /a --bind-try dangling /b/c",
	"--dev-bind /dev/null /a", "--dev-bind-try /dev/zero /a --dev-bind-try absent /b", "--bind /dev/null /a",
	"--ro-bind dir /a", "--bind /proc/self/fd/5 /a", "--ro-bind-try file /a --ro-bind-try absent /b", "--bind-fd 5 /a/b", "--ro-bind-fd 3 /a", "--ro-bind-fd 5 /a",
	"--bind dir /a --tmpfs /a/sub --remount-ro /a", "--dev-bind /dev/null /a --remount-ro /a", "--dir /p --remount-ro /",
	"--bind dir /a --dir /a/new/dir --file 3 /a/inner --bind file /a/sub/mounted",
	"--overlay-src low --overlay upper work /a/b --dir /a/b/written", "--overlay-src low --overlay-src high --tmp-overlay /a/b --file 3 /a/b/c",
	"--overlay-src low --overlay-src high --ro-overlay /a/b", "--overlay-src high --overlay-src link --ro-overlay /a",
	"--proc /a/b", "--unshare-pid --proc /a --proc /b", "--dev /a/dev", "--dev /dev --unshare-all", "--unshare-ipc --mqueue /a/b",
	"--tmpfs /a/b", "--perms 0710 --size 65536 --tmpfs /a/b --tmpfs /c", "--size 4096 --perms 1777 --tmpfs /a",
	"--size 0x10000 --tmpfs /a --size 0200000 --tmpfs /b",
	"--dir /a/b", "--perms 0705 --dir /a/b --perms 0700 --dir /a", "--dir a/../b/. --dir /../c/ --dir ''",
	"--file 3 /a/b", "--perms 4750 --file 3 /a/b", "--file 3 /a --perms 0600 --file 4 /a", "--file 0 /a",
	"--bind-data 3 /a/b", "--perms 4755 --bind-data 3 /a/b", "--ro-bind-data 3 /a/b --perms 0444 --ro-bind-data 4 /a/c",
	"--symlink text /a/b --symlink text /a/b", "--dir /a --symlink /a /b --symlink ../../b /c --tmpfs /c/d",
	"--dir /a --chmod 1711 /a --file 3 /b --chmod 0400 /b --chmod 0711 /",
	"--seccomp 7", "--seccomp 8 --seccomp 7", "--add-seccomp-fd 7 --add-seccomp-fd 8 --unshare-pid",
	"--block-fd 3", "--block-fd 77", "--info-fd 9", "--info-fd 9 --unshare-all", "--json-status-fd 9", "--json-status-fd 9 --unshare-all",
	"--new-session", "--new-session --unshare-pid", "--die-with-parent", "--die-with-parent --unshare-pid", "--unshare-pid --as-pid-1",
	"--cap-add ALL", "--cap-drop all", "--cap-drop ALL --cap-add CAP_NET_ADMIN --cap-add cap_checkpoint_restore --cap-add 5", "--cap-drop CAP_CHOWN",
	"--unshare-user --cap-add ALL --cap-drop CAP_SYS_ADMIN --dev /dev --uid 7", "--cap-add CAP_KILL --unshare-pid",
}

// Each of these is a mistake.
var failing = []string{
	"--unknown", "-", "--bind=dir /a", "--argv0 a --argv0 b", "--args 77", "--args x", "--args -1",
	"--disable-userns", "--unshare-all --disable-userns", "--assert-userns-disabled", "--userns 3", "--userns2 x", "--userns 3 --unshare-user",
	"--userns 3 --unshare-all", "--pidns x", "--unshare-user --userns-block-fd 3", "--userns-block-fd 3 --info-fd 9",
	"--unshare-user --uid x", "--unshare-user --gid -1", "--unshare-user --uid 4294967295", "--hostname box",
	"--as-pid-1", "--unshare-pid --as-pid-1 --lock-file /usr", "--chdir /absent", "--chdir ''",
	"--setenv A=B c", "--setenv '' c", "--unsetenv A=B",
	"--bind absent /a", "--bind '' /a", "--bind-try file/below /a", "--bind-fd 77 /a", "--file 77 /a", "--file 5 /a",
	"--dir /a --bind file /a", "--file 3 /a --bind dir /a", "--file 3 /a --dir /a", "--file 3 /a --dir /a/b", "--dir /a --file 3 /a",
	"--dir /a --symlink a /b --tmpfs /b", "--symlink a /b --file 3 /b", "--symlink a /b --dir /b/c", "--symlink a /a --dir /a/b",
	"--symlink a /b --symlink c /b", "--dir /a --symlink b /a", "--dir /usr/new", "--bind dir /a --dir /a/out/escaped",
	"--remount-ro /absent", "--dir /a --remount-ro /a", "--chmod 0700 /absent", "--chmod 8 /", "--chmod 0700 /bin", "--file 3 /a --chmod 0700 /a/",
	"--perms 0700 --bind dir /a", "--perms 0700 --perms 0700 --dir /a", "--perms 10000 --dir /a", "--perms '' --dir /a",
	"--size 1 --dir /a", "--size 0 --tmpfs /a", "--size 1M --tmpfs /a", "--size +1 --tmpfs /a", "--size 1 --size 1 --tmpfs /a", "--size 9223372036854775808 --tmpfs /a",
	"--overlay-src low", "--tmp-overlay /a", "--overlay upper work /a", "--overlay-src low --ro-overlay /a", "--overlay-src absent --tmp-overlay /a",
	"--overlay-src dir --overlay-src dir/sub --ro-overlay /a",
	"--seccomp 3", "--seccomp 77", "--seccomp 7 --add-seccomp-fd 8", "--add-seccomp-fd 7 --seccomp 8", "--cap-add CHOWN", "--cap-drop 64",
	"--json-status-fd 9 --chdir /absent", "--level-prefix --chdir a --chdir b", "--info-fd 77", "--json-status-fd 77", "--userns 77", "--userns2 77",
	"--pidns 77", "--pidns 3", "--file 3 /a --file 3 /b", "--bind-data 77 /a", "--seccomp 6", "--debug-opt=other",
	"--unshare-uts --hostname " + strings.Repeat("x", 65), "--file 3 /a --proc /a", "--symlink usr /a --remount-ro /a", "--symlink a /usr/b", "--chmod 0700 /usr",
	"--overlay-src file --tmp-overlay /a", "--size 0b1 --tmpfs /a", "--size 18446744073709551616 --tmpfs /a",
}

// These are whole command lines, after the system's directories.
var commands = []string{
	"", "--", "--bind dir", "--version", "-- true", "-- -- true", "''", "absent", "/usr", "--unshare-pid absent", "--json-status-fd 9 absent",
	"--json-status-fd 9 --unshare-pid /usr", "--json-status-fd 9 false", "--perms 0700 true", "--size 1 true", "--overlay-src low true",
	"--bind dir /a /a/script one two", "--bind dir /a --setenv PATH /absent:/a script", "--bind dir /a --chdir /a --setenv PATH :/bin script",
	"--bind dir /a --setenv PATH /a inner", "--setenv PATH '' true", "--clearenv env", "--argv0 '' env",
	"--seccomp 7 uname", "--add-seccomp-fd 7 --add-seccomp-fd 8 --unshare-pid --dev /dev perl -MPOSIX -e POSIX::uname;print$!+0",
	"--overlay-src low --overlay-src high --ro-overlay /a cat /a/a /a/b", "--file 3 /a --bind-data 4 /b cat /a /b",
	"--unshare-user --disable-userns unshare -U true", "--unshare-user unshare -U true", "--unshare-net --proc /p grep -c 127.0.0.1 /p/net/fib_trie",
	"--tmpfs / true", "--tmpfs /usr/.. " + system + "ls /", "--ro-bind / / pwd", "--bind / / --ro-bind / / --tmpfs /tmp pwd",
	"--exec-label unconfined_u:unconfined_r:unconfined_t:s0 true", "--file-label system_u:object_r:tmp_t:s0 --tmpfs /a true",
	"true " + strings.Repeat("x ", 8987), "true " + strings.Repeat("x ", 8988),
}

func TestWorkingOptions(t *testing.T) {
	both := newComparison(t)
	for _, options := range working {
		if result := both.run(t, probed(options)); !probeRan(result) {
			t.Errorf("%s: the probe did not run under bubblewrap: %+v", options, result)
		}
	}
}

func TestMistakes(t *testing.T) {
	both := newComparison(t)
	for _, options := range failing {
		if result := both.run(t, probed(options)); result.Status != 1 {
			t.Errorf("%s: status %d under bubblewrap", options, result.Status)
		}
	}
}

func TestCommands(t *testing.T) {
	both := newComparison(t)
	for _, line := range commands {
		both.run(t, trial{args: words(system + line)})
	}
	for _, options := range []string{"", "--unshare-pid", "--unshare-pid --as-pid-1", "--sync-fd 3"} {
		for _, script := range []string{"exit 0", "exit 42", "exit 255", "kill -TERM $$", "kill -KILL $$", "(exit 9) & exec sh -c 'exit 3'"} {
			both.run(t, trial{args: append(words(system+"--dev /dev --json-status-fd 9 "+options), "sh", "-c", script)})
		}
	}
}

func TestArgumentsFromADescriptor(t *testing.T) {
	both := newComparison(t)
	for _, content := range []string{
		"", "--setenv A 1 --dir /a ", "--setenv A 1", "--setenv A  ", "--setenv A ", "--dir /a ignored --dir /b ", "--dir /a -- --unknown ",
		"--args 3 ", "--perms 0700 ", "--overlay-src low ", strings.Repeat("--share-net ", 8900), strings.Repeat("--share-net ", 9000),
	} {
		for _, options := range []string{"--args 6", "--perms 0711 --args 6 --dir /c"} {
			trial := probed(options)
			trial.argsFile = content
			both.run(t, trial)
		}
	}
}

func TestEveryOptionIsListedAndTried(t *testing.T) {
	list := func(bwrap string) []string {
		help := testbed.Run(t, command(t, bwrap, "--help")).Stdout
		return slices.Sorted(slices.Values(regexp.MustCompile(`(?m)^    --\S+`).FindAllString(help, -1)))
	}
	want := list(theirs(t))
	if got := list(ours(t)); len(want) != 68 || !slices.Equal(got, want) {
		t.Errorf("--help lists %q, want these 68: %q", got, want)
	}
	tried := words("--help " + strings.Join(slices.Concat(working, failing, commands), " "))
	for _, name := range want {
		if !slices.Contains(tried, strings.TrimSpace(name)) {
			t.Errorf("no case has %s", name)
		}
	}
}

func TestTooFewOrMalformedOperands(t *testing.T) {
	both := newComparison(t)
	help := testbed.Run(t, command(t, both.theirs, "--help")).Stdout
	for _, name := range regexp.MustCompile(`(?m)^    --\S+`).FindAllString(help, -1) {
		for _, operands := range []string{"", "x", "x x", "77 /a", "-1 /a", "'' ''"} {
			// Bubblewrap takes a lock while the command starts, and either may complain first.
			if name != "    --help" && (name != "    --lock-file" || operands == "") {
				both.run(t, trial{args: words("--level-prefix" + name + " " + operands)})
			}
		}
	}
}

func TestMessagesAreSafeToPrint(t *testing.T) {
	result := testbed.Run(t, command(t, testbed.Program("spawnguard"), words("bwrap --bind /absent\x1b[2J /a true")...))
	if want := `bwrap: Can't find source path /absent\x1b[2J: No such file or directory` + "\n"; result.Status != 1 || result.Stderr != want {
		t.Errorf("got %+v, want status 1 and %q", result, want)
	}
	if help := testbed.Run(t, command(t, testbed.Program("spawnguard"), "--help")).Stdout; !strings.Contains(help, "  bwrap ") {
		t.Errorf("spawnguard --help does not list bwrap:\n%s", help)
	}
}
