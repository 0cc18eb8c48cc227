package seccomp_test

import (
	"encoding/json"
	"strings"
	"testing"

	docker "github.com/moby/profiles/seccomp"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/seccomp"
)

func mustCompile(t testing.TB, profile string) seccomp.Filter {
	t.Helper()
	filter, err := seccomp.Compile([]byte(profile))
	if err != nil {
		t.Fatal(err)
	}
	return filter
}

func dockerDefault(t testing.TB) string {
	profile, err := json.Marshal(docker.DefaultProfile())
	if err != nil {
		t.Fatal(err)
	}
	return string(profile)
}

func TestCompileDockerDefault(t *testing.T) {
	checkProbes(t, mustCompile(t, dockerDefault(t)), []probe{
		{"clone", [5]uintptr{unix.SYS_CLONE, unix.CLONE_THREAD}, passes},
		{"clone a namespace", [5]uintptr{unix.SYS_CLONE, unix.CLONE_THREAD | unix.CLONE_NEWUSER}, unix.EPERM},
		{"clone3", [5]uintptr{unix.SYS_CLONE3}, unix.ENOSYS},
		{"chroot, which needs a capability", [5]uintptr{unix.SYS_CHROOT}, unix.EPERM},
		{"ptrace, which needs Linux 4.8", [5]uintptr{unix.SYS_PTRACE, unix.PTRACE_PEEKDATA, noPid}, passes},
		{"unix socket", socket(unix.AF_UNIX, 0), passes},
		{"vsock", socket(unix.AF_VSOCK, 0), unix.EPERM},
		{"a call from the future", [5]uintptr{1000}, passes},
	})
}

func TestCompileProfileAsPeopleSaveIt(t *testing.T) {
	const profile = "\ufeff{\r\n" + `"defaultAction": "SCMP_ACT_ALLOW", /* a deny list */
		"syscalls": [{"names": ["close", "dup"], "action": "SCMP_ACT_ERRNO", "errnoRet": 18, "args": [
			{"index": 0, "value": 9001, "op": "SCMP_CMP_EQ"},
			{"index": 0, "value": 9002, "op": "SCMP_CMP_EQ"},
		]}],
	} // the end`
	checkProbes(t, mustCompile(t, profile), []probe{
		{"first case", [5]uintptr{unix.SYS_CLOSE, 9001}, unix.EXDEV},
		{"second case", [5]uintptr{unix.SYS_DUP, 9002}, unix.EXDEV},
		{"neither", [5]uintptr{unix.SYS_DUP, 9003}, passes},
	})
}

func TestCompileReadsErrorsByNameAsPodmanDoes(t *testing.T) {
	rule := func(call, errors string) string {
		return `{"name": "` + call + `", "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, "value": 9001, "op": "SCMP_CMP_EQ"}], ` + errors + `},`
	}
	profile := `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [` + rule("close", `"errno": "EXDEV", "errnoRet": 1`) +
		rule("dup", `"errno": "18"`) + rule("fsync", `"errno": "ENOTSUP", "includes": {}, "excludes": {}`) + `]}`
	checkProbes(t, mustCompile(t, profile), []probe{
		{"the name wins", [5]uintptr{unix.SYS_CLOSE, 9001}, unix.EXDEV},
		{"a number in a string", [5]uintptr{unix.SYS_DUP, 9001}, unix.EXDEV},
		{"an error's second name", [5]uintptr{unix.SYS_FSYNC, 9001}, unix.ENOTSUP},
	})
}

func TestCompileNamesTheFault(t *testing.T) {
	rules := func(text string) string { return `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [` + text + `]}` }
	const refuseRead = `{"names": ["read"], "action": "SCMP_ACT_ERRNO"`
	for _, c := range []struct{ profile, want string }{
		{"", "empty"},
		{"{\n\n oops}", "profile:3"},
		{"{}", "no defaultAction"},
		{"null", "no defaultAction"},
		{"[]", "not a Docker or OCI"},
		{strings.Repeat(" ", seccomp.MaxProfileBytes+1), "larger than"},
		{strings.Repeat("[", seccomp.MaxProfileBytes), "nested deeper"},
		{`{"defaultAction": "ALLOW"}`, `unknown action "ALLOW"`},
		{`{"defaultAction": "SCMP_ACT_NOTIFY"}`, "listener"},
		{`{"defaultAction": "SCMP_ACT_ALLOW", "architectures": ["VAX"]}`, `"VAX"`},
		{rules("null"), "syscalls[0]"},
		{rules(`{"names": ["moutn"], "action": "SCMP_ACT_ERRNO"}`), `"moutn"`},
		{rules(refuseRead + `, "arg": []}`), `"arg"`},
		{rules(refuseRead + `, "errnoRet": 65536}`), "not an errno"},
		{rules(refuseRead + `, "errno": "EPREM"}`), `unknown errno "EPREM"`},
		{rules(refuseRead + `, "includes": {"minKernel": "new"}}`), `minKernel "new"`},
		{rules(refuseRead + `, "args": [{"index": 0, "op": "=="}]}`), `unknown op "=="`},
		{rules(refuseRead + `, "args": [{"index": 6, "op": "SCMP_CMP_EQ"}]}`), "6"},
		{rules(strings.Repeat(refuseRead+"},", 3000)), "the limit is"},
	} {
		if _, err := seccomp.Compile([]byte(c.profile)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80q: got %v, want an error with %q", c.profile, err, c.want)
		}
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(`{"defaultAction": "SCMP_ACT_ERRNO", "architectures": ["SCMP_ARCH_X86"], "syscalls": [{"names": ["socket"],
		"action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "value": 1, "op": "SCMP_CMP_LT"}], "includes": {"minKernel": "4.8"}}]}`)
	f.Fuzz(func(t *testing.T, profile string) {
		filter, err := seccomp.Compile([]byte(profile))
		if err == nil && (len(filter) == 0 || len(filter)%unix.SizeofSockFilter != 0) {
			t.Errorf("a filter of %d bytes", len(filter))
		}
	})
}

func BenchmarkInstallDocker(b *testing.B) { benchmarkInstall(b, mustCompile(b, dockerDefault(b))) }
