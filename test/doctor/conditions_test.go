package doctor

import (
	"encoding/json"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// conditionsAfter returns what the doctor notes after a script, which runs in an
// empty home and may set $as to a wrapper.
func conditionsAfter(t *testing.T, script string, wrapper ...string) map[string]string {
	t.Helper()
	home := t.TempDir()
	script = "chmod 755 . ..; mkdir app; " + script + `; cd app; $as "$0" doctor >&2; $as "$0" doctor --json`
	cmd := exec.Command("env", append(wrapper, "sh", "-ec", script, testbed.Program("spawnguard"))...)
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=/usr/bin:/bin"}
	result := testbed.Run(t, cmd)
	var checkup struct {
		Conditions []struct{ Name, Found, Effect string }
	}
	if err := json.Unmarshal([]byte(result.Stdout), &checkup); err != nil {
		t.Fatalf("%+v", result)
	}
	found := map[string]string{}
	for _, c := range checkup.Conditions {
		if found[c.Name] = c.Found; c.Effect == "" || !strings.Contains(result.Stderr, c.Name+": "+c.Found+"\n         "+c.Effect) {
			t.Errorf("%+v is not in the text:\n%s", c, result.Stderr)
		}
	}
	return found
}

func TestConditionsOfAHome(t *testing.T) {
	plain := conditionsAfter(t, "true")
	for _, c := range []struct{ name, script, found string }{
		{"version-managers", "mkdir -p mise/shims mise/installs; PATH=$HOME/mise/shims:$PATH", "/mise"},
		{"linked-programs", "mkdir bin; install -D /bin/true tools/t; ln -s ../tools/t bin; PATH=$HOME/bin:$PATH", "/bin/t"},
		{"certificates", "echo -----BEGIN CERTIFICATE----- >ca; export SSL_CERT_FILE=$HOME/ca", "SSL_CERT_FILE"},
		{"withheld-certificates", "echo CERTIFICATE----- PRIVATE KEY >ca; export PIP_CERT=$HOME/ca", "PIP_CERT"},
		{"caches", "mkdir -p .local/share/pnpm/store", "pnpm/store"},
		{"caches", "mkdir -p .cache/ms-playwright", "ms-playwright"},
	} {
		if got := conditionsAfter(t, c.script)[c.name]; !strings.HasSuffix(got, c.found) || plain[c.name] != "" {
			t.Errorf("%s: %q, and in an empty home %q", c.name, got, plain[c.name])
		}
	}
}

func TestConditionsOfAMachine(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can become another user")
	}
	const machine = `mkdir -p ssh/ssh_config.d share/containers dev; touch ssh/ssh_config.d/company.conf share/containers/seccomp.json
		mount --bind ssh /etc/ssh; mount --bind share /usr/share
		mount -t tmpfs -o mode=755 none dev; cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
		mkdir dev/dri; touch dev/kvm; chmod 600 dev/kvm; mount --bind dev /dev
		as="setpriv --reuid 54321 --regid 54321 --groups 54321,54400"`
	got := conditionsAfter(t, machine, "unshare", "--mount")
	for name, want := range map[string]string{
		"directory-user": "user 54321", "second-groups": "54400", "ssh-includes": "company.conf", "devices": "/dev/dri", "podman-profile": "seccomp.json",
	} {
		if !strings.HasSuffix(got[name], want) {
			t.Errorf("%s: %q", name, got[name])
		}
	}
	if got := conditionsAfter(t, `as="setpriv --reuid 65534 --regid 65534 --clear-groups"`); got["directory-user"]+got["second-groups"] != "" {
		t.Errorf("of a listed user with one group: %v", got)
	}
}

func TestAnOlderLandlockIsNamed(t *testing.T) {
	if got := conditionsAfter(t, "true")["older-landlock"]; (got == "") != (testbed.LandlockABI() >= 9) {
		t.Errorf("at ABI %d: %q", testbed.LandlockABI(), got)
	}
	runtime.LockOSThread()
	testbed.LowerLandlock(t, 1)
	if got := conditionsAfter(t, "true")["older-landlock"]; !strings.Contains(got, "renames") {
		t.Errorf("at ABI 1: %q", got)
	}
	if c := examine(t)["landlock"]; c.OK || !strings.Contains(c.Fix, "5.19") {
		t.Errorf("%+v", c)
	}
}
