package toolchain

import (
	"os"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// asStranger runs a script as a user whom /etc/passwd does not list, after one
// that root runs in a mount namespace of its own.
func (p *project) asStranger(asRoot, script string) testbed.Result {
	p.Helper()
	if os.Geteuid() != 0 {
		p.Skip("only root can become another user")
	}
	p.outside("install -D " + testbed.Program("spawnguard") + " ~/bin/spawnguard; chown -R 54321 ~/src; chmod 755 ~ ~/..")
	return p.try("unshare", "--mount", "sh", "-ec", asRoot+`
		exec setpriv --reuid 54321 --regid 54321 --clear-groups env USER=stranger PATH=$HOME/bin:/usr/bin:/bin sh -c "$0"`, script)
}

func TestAUserFromADirectoryServiceHasAName(t *testing.T) {
	p := newProject(t, "ssh", "unshare")
	if control := p.asStranger("", "whoami"); control.Status == 0 {
		t.Fatalf("the user is known: %+v", control)
	}
	p.want(p.asStranger("", "spawnguard run -- sh -c 'whoami; ssh -G example.com 2>&1 | grep ^user.s'"), "stranger\nuser stranger\n")

	p.write("~/getent", "#!/bin/sh\ncase $1 in passwd) echo 'ann:hash:54321:54321:Ann:/home/ann:/bin/sh' ;; *) echo 'staff9:*:54321:ann,bob' ;; esac\n")
	p.want(p.asStranger("mount --bind ~/getent /usr/bin/getent", "spawnguard run -- sh -c 'id -un; id -gn; tail -qn1 /etc/passwd /etc/group'"),
		"ann\nstaff9\nann:x:54321:54321:Ann:/home/ann:/bin/sh\nstaff9:x:54321:\n")
}

func TestSSHTrustsRootsConfiguration(t *testing.T) {
	p := newProject(t, "ssh", "unshare")
	p.write("~/ssh/ssh_config", "Include /etc/ssh/ssh_config.d/*.conf\n")
	p.write("~/ssh/ssh_config.d/company.conf", "Include policy\nPort 2222\n")
	p.write("~/ssh/policy", "Compression yes\n")
	const mount, show = "mount --bind ~/ssh /etc/ssh", "spawnguard run -- sh -c 'ssh -G example.com 2>&1 | grep -e ^port -e ^compression -e Bad'"
	p.want(p.asStranger(mount, show), "port 2222\ncompression yes\n")

	p.outside("chown 54322 ~/ssh/policy")
	if result := p.asStranger(mount, show); !strings.Contains(result.Stdout, "Bad owner") {
		t.Errorf("another user's file is trusted: %+v", result)
	}
}
