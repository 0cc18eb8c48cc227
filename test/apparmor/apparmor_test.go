//go:build guest

package apparmor

import (
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/guest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { guest.Main(m) }

// The guest's kernel and parser know neither Ubuntu's restriction nor the rules
// that AppArmor 4 added, so those rules are left out.
const profile = `sed -E -e 's,abi/4.0,abi/3.0,' -e 's/ (userns|mqueue|io_uring),//g' /tests/profile | /usr/bin/apparmor_parser `

// With a filter that allows everything and no Landlock rule in the way, only
// AppArmor can keep the command from using a capability in its own namespace.
const useCapability = `echo '{"defaultAction": "SCMP_ACT_ALLOW"}' >all.json
	spawnguard run --user 65534:65534 --chdir /var/tmp --seccomp-profile all.json -- unshare -U -n true`

func TestProfileServesTheLauncherButNotTheCommand(t *testing.T) {
	guest.NeedRoot(t)
	guest.Output(t, useCapability)

	guest.Output(t, profile+"--replace")
	defer guest.Output(t, profile+"--remove")
	result, report := guest.Report(t, `spawnguard run --report "$REPORT" -- sh -c 'echo a >file; cat /proc/self/attr/current'`)
	if result.Status != 0 || !slices.Contains(report.Layers, nsjail.Namespaces) || !strings.Contains(result.Stdout, "spawnguard-command") {
		t.Errorf("%+v %+v", result, report)
	}
	guest.Output(t, "cd /var/tmp; su nobody -c '/usr/local/bin/spawnguard run --require namespaces -- true'")
	if result := testbed.Run(t, guest.Shell(t, useCapability)); !strings.Contains(result.Stderr, "not permitted") {
		t.Errorf("the command used a capability: %+v", result)
	}
}

// AppArmor goes by paths, and a bubblewrap command line can put any program at ours.
func TestCommandUnderOurNameIsStillACommand(t *testing.T) {
	guest.NeedRoot(t)
	guest.Output(t, profile+"--replace")
	defer guest.Output(t, profile+"--remove")
	for _, path := range []string{"/usr/local/bin/spawnguard", "/usr/local/bin/spawnguard-mcp"} {
		label := guest.Output(t, "cd /var/tmp; su nobody -c '/usr/local/bin/spawnguard bwrap --unshare-all --ro-bind / / --proc /proc "+
			"--ro-bind /bin/busybox "+path+" --argv0 cat "+path+" /proc/self/attr/current'")
		if !strings.Contains(label, "spawnguard-command") {
			t.Errorf("at %s: %s", path, label)
		}
	}
}

func TestProfileServesTheServer(t *testing.T) {
	guest.NeedRoot(t)
	guest.Output(t, profile+"--replace")
	defer guest.Output(t, profile+"--remove")
	for _, server := range []string{"spawnguard-mcp", "spawnguard mcp"} {
		answer := guest.Output(t, "export SPAWNGUARD_TOKEN=0123456789abcdef; echo served >file\n"+
			server+" --root . --allow cat --http :8080 & trap 'kill $!; wait' EXIT\n"+testbed.CatOverHTTP)
		if !strings.Contains(answer, "served") || !strings.Contains(answer, `"missing":{}`) {
			t.Errorf("%s: %s", server, answer)
		}
	}
}

// Ubuntu's rule lets a program create a user namespace, but use no capability in it.
func TestFallsBackUnderARuleLikeUbuntus(t *testing.T) {
	guest.NeedRoot(t)
	const restricted = `echo 'profile restricted /usr/local/bin/spawnguard flags=(attach_disconnected) {
		deny capability, file, network, unix, signal, ptrace, }' | /usr/bin/apparmor_parser `
	guest.Output(t, restricted+"--replace")
	defer guest.Output(t, restricted+"--remove")
	result := testbed.Run(t, guest.Shell(t, `echo hush >/home/nobody/secret; cd /var/tmp
		su nobody -c 'cat ~/secret; /usr/local/bin/spawnguard run -- sh -c "cat /home/nobody/secret || echo refused"'`))
	if result.Stdout != "hush\nrefused\n" || !strings.Contains(result.Stderr, "namespaces") {
		t.Errorf("%+v", result)
	}
}
