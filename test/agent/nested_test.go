package agent

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestACommandMakesSandboxesOfItsOwn(t *testing.T) {
	u := newUser(t)
	testbed.Tool(t, "bwrap")
	launcher := testbed.Program("spawnguard")
	for _, script := range []string{
		"unshare -Urmpf --mount-proc touch made",
		"bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --bind . $PWD touch made",
		launcher + " bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --bind . $PWD touch made",
		launcher + " run --require namespaces,landlock -- sh -c 'touch made; ! touch .git/hooks/x 2>/dev/null'",
	} {
		u.prints(u.run("--nested --ro "+launcher, script), "")
		u.outside("test -O made && rm made")
		if got := u.run("--ro "+launcher, script); got.Status == 0 {
			t.Errorf("without the grant: %s: %+v", script, got)
		} else if !strings.Contains(script, " run ") && !strings.Contains(got.Stderr, "allow it with --nested") {
			t.Errorf("%s: no hint in %q", script, got.Stderr)
		}
	}
	u.prints(u.run("--nested", "git commit -q --allow-empty -m one && ! git config a.b c 2>/dev/null && echo kept > ~/note"), "")
	report := u.report()
	if slices.Contains(report.Layers, nsjail.Landlock) || report.Missing["landlock"] == "" || report.Missing["namespace-filter"] == "" || (report.Missing["root"] != "") != (os.Geteuid() == 0) {
		t.Errorf("the report has %v, and lacks %v", report.Layers, report.Missing)
	}
	u.outside(`git log | grep -q one && test -z "$(find . ! -uid $(id -u))"`)
	u.fails(u.run("--nested --require landlock", "true"), "forbid mounts")
	u.fails(u.run("--nested --allow-exec ls", "true"), "cannot be enforced")
}

// fromAnEmptyNamespace renames a path by a descriptor, from a mount namespace whose
// root holds nothing, so that the kernel finds no mount there in the way.
const fromAnEmptyNamespace = `import ctypes, os, sys
libc, here = ctypes.CDLL(None, use_errno=True), os.open(os.path.dirname(sys.argv[1]) or ".", os.O_PATH)
uid, gid, name = os.getuid(), os.getgid(), os.path.basename(sys.argv[1])
assert libc.unshare(0x10020000) == 0
for file, text in ("setgroups", "deny"), ("uid_map", f"1 {uid} 1"), ("gid_map", f"1 {gid} 1"):
    if uid or file != "uid_map":
        with open("/proc/self/" + file, "w") as out: out.write(text)
assert libc.mount(b"none", b"/tmp", b"tmpfs", 0, None) == 0
os.chdir("/tmp")
assert libc.pivot_root(b".", b".") == 0 and libc.umount2(b".", 2) == 0
os.rename(name, name + ".moved", src_dir_fd=here, dst_dir_fd=here)
`

func TestTheOuterSandboxHoldsAgainstInnerOnes(t *testing.T) {
	u := newUser(t)
	port := u.greeter("::", "hello")
	testbed.WriteFile(t, u.dir+"/empty.py", fromAnEmptyNamespace, 0o644)
	u.outside("mkdir -p docs ~/.ssh; echo secret | tee .env > ~/.ssh/id; echo text > docs/a")
	const flags = "--nested --hide .env --ro docs --allow-host api.test"
	inner := func(script string) string { return "unshare -Urm sh -c '" + script + "'" }
	u.prints(u.run(flags, inner("mount -t tmpfs none docs && touch docs/b")+" && "+dial("api.test", port)), "hello\n")
	u.prints(u.run(flags, "touch plain && python3 empty.py plain && ls plain.moved"), "plain.moved\n")
	for _, script := range []string{
		inner("cat $HOME/.ssh/id"),
		inner("umount .env; cat .env"),
		inner("umount -l .env; cat .env"),
		inner("mount --bind . /tmp && cat /tmp/.env"),
		inner("mkdir /tmp/o && mount -t overlay -o lowerdir=$PWD:/etc none /tmp/o && cat /tmp/o/.env"),
		inner("mount -o remount,bind,rw docs; touch docs/b"),
		inner("umount -l .git/hooks; mount -o remount,bind,rw .git/hooks; touch .git/hooks/pre-commit"),
		inner("mount -o remount,bind,rw /usr; test -w /usr/bin/true"),
		inner("mv .git moved"),
		"python3 empty.py .git", "python3 empty.py .git/hooks", "python3 empty.py .env", "python3 empty.py docs",
		"unshare -Urmpf --mount-proc test -w /proc/sys/kernel/core_pattern",
		"test -w /proc/sys/kernel/core_pattern",
		"unshare -Ur " + dial("other.test", port),
		"unshare -Ur " + dial("127.0.0.1", port),
		"unshare -Urn " + dial(public, port),
	} {
		if got := u.run(flags, script); got.Status == 0 || strings.Contains(got.Stdout, "secret") || strings.Contains(got.Stderr, "AssertionError") {
			t.Errorf("%s: %+v", script, got)
		}
	}
	u.outside("test -d .git/hooks && test ! -e docs/b && cat .env")
}

func TestANestedCommandMakesNoNamespaceThatIsNotACopy(t *testing.T) {
	u := newUser(t)
	// open_tree with OPEN_TREE_NAMESPACE, and unshare with UNSHARE_EMPTY_MNTNS.
	const script = `unshare -Urm python3 -c 'import ctypes; c = ctypes.CDLL(None, use_errno=True)
for call in lambda: c.syscall(428, -100, b"/usr", 0x8002), lambda: c.unshare(0x100000): print(call() < 0 and ctypes.get_errno() == 1)'`
	if control := u.outside(script); control != "False\nFalse\n" {
		t.Fatalf("unconfined, they are not permitted either: %q", control)
	}
	u.prints(u.run("--nested", script), "True\nTrue\n")
}

func TestRootsNestedCommandLeavesNoWayToRoot(t *testing.T) {
	u := newUser(t)
	const capabilities = `unshare -Ur python3 -c 'import os; os.setxattr("program", "security.capability", bytes([1, 0, 0, 2, 128] + [0] * 15))'`
	u.outside("touch program; chmod u+s program; " + capabilities + "; rm program; touch program")
	u.prints(u.run("--nested", `python3 -c 'import os
for name, grow in ("a", lambda f: os.write(f, b"x")), ("b", lambda f: os.ftruncate(f, 1)), ("c", lambda f: os.posix_fallocate(f, 0, 1)), ("d", lambda f: os.copy_file_range(os.open("a", 0), f, 1)):
    grow(os.open(name, os.O_CREAT | os.O_RDWR, 0o4755))'; find . -perm -4000`), "")
	for _, script := range []string{capabilities, "chmod u+s program"} {
		if got := u.run("--nested", script); (got.Status == 0) != (os.Geteuid() != 0) {
			t.Errorf("%s: %+v", script, got)
		}
	}
}
