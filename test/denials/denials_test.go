package denials_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// Each hint is followed, and must then make the command pass.
func TestHintsNameTheFlagThatHelps(t *testing.T) {
	for _, c := range []struct {
		flags   string
		command []string
		kind    nsjail.DenialKind
		advice  string
	}{
		{"", sh("cat @/data/input"), nsjail.DeniedRead, "--ro @/data/input"},
		{"", sh("cat ../data/input"), nsjail.DeniedRead, "--ro @/data/input"},
		{"", sh("cat ~/notes/todo"), nsjail.DeniedRead, "--ro @/home/notes/todo"},
		{"", sh("ls ../data"), nsjail.DeniedRead, "--ro @/data"},
		{"", sh("cd @/data"), nsjail.DeniedRead, "--ro @/data"},
		{"", sh("wc <@/data/input"), nsjail.DeniedRead, "--ro @/data/input"},
		{"", sh("ln -sf ../data/input link; cat link"), nsjail.DeniedRead, "--ro @/data/input"},
		{"", sh("@/tools/greet"), nsjail.DeniedRead, "--ro @/tools/greet"},
		{"--env PATH=@/tools:/usr/bin:/bin", sh("greet"), nsjail.DeniedRead, "--ro @/tools"},
		{"", sh("echo '#!@/tools/greet' >s; chmod +x s; ./s"), nsjail.DeniedRead, "--ro @/tools/greet"},
		{"", []string{"test", "-f", "@/data/input"}, nsjail.DeniedRead, "--ro @/data/input"},
		{"", []string{"python3", "-c", "open('@/data/input')"}, nsjail.DeniedRead, "--ro @/data/input"},
		{"", []string{"node", "-e", "fs.readFileSync('@/data/input')"}, nsjail.DeniedRead, "--ro @/data/input"},
		{"", sh("cat ~/.ssh/id_ed25519"), nsjail.DeniedRead, "--ro @/home/.ssh"},
		{"", sh("echo >@/out/new"), nsjail.DeniedWrite, "--rw @/out"},
		{"", sh("cp README ../out/new"), nsjail.DeniedWrite, "--rw @/out"},
		{"--ro @", sh("touch ../out/new"), nsjail.DeniedWrite, "--rw @/out"},
		{"--ro @", sh("echo >../out/old"), nsjail.DeniedWrite, "--rw @/out/old"},
		{"--ro @", sh("rm ../out/old"), nsjail.DeniedWrite, "--rw @/out"},
		{"--ro @", []string{"python3", "-c", "open('@/out/new', 'w')"}, nsjail.DeniedWrite, "--rw @/out"},
		{"", sh("echo >.envrc"), nsjail.DeniedProtected, "--rw @/project/.envrc"},
		{"--allow-exec cat", sh("ls"), nsjail.DeniedExec, "--allow-exec ls"},
		{"--allow-exec cat", []string{"env", "ls"}, nsjail.DeniedExec, "--allow-exec ls"},
	} {
		t.Run(strings.Join(c.command, " "), func(t *testing.T) {
			testbed.Tool(t, c.command[0])
			h := newHost(t)
			result, denials := h.confined(c.flags, c.command...)
			advice := h.expand(c.advice) + ` (policy key "`
			if len(denials) != 1 || denials[0].Kind != c.kind || !denials[0].Guess || !strings.Contains(denials[0].Hint, advice) {
				t.Fatalf("%+v\n%s", denials, result.Stderr)
			}
			if !strings.HasSuffix(result.Stderr, "(a guess): "+denials[0].Hint+"\n") {
				t.Errorf("the last line is not the hint: %s", result.Stderr)
			}
			if result, _ := h.confined(c.flags+" "+c.advice, c.command...); result.Status != 0 {
				t.Errorf("with %s: %+v", c.advice, result)
			}
		})
	}
}

func TestOtherDenials(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	address := server.Listener.Addr().String()
	for _, c := range []struct {
		flags, script string
		kind          nsjail.DenialKind
		target, hint  string
		guess         bool
	}{
		{"--hide private", "cat private/key", nsjail.DeniedRead, "@/project/private", "--hide", true},
		{"--hide README", "cat README", nsjail.DeniedRead, "@/project/README", "--hide", true},
		{"", "cat '@/data/with space'", nsjail.DeniedRead, "@/data/with space", "--ro '@/data/with space'", true},
		{"--ro .", "mkdir new", nsjail.DeniedWrite, "@/project/new", "--rw @/project", true},
		{"--ro .", "touch a b c", nsjail.DeniedWrite, "@/project/a", "--rw @/project", true},
		{"", "rm .envrc", nsjail.DeniedProtected, "@/project/.envrc", "cannot be replaced", true},
		{"", "curl -sS https://site.invalid/x", nsjail.DeniedHost, "site.invalid", "--allow-host site.invalid", true},
		{"", "git ls-remote https://site.invalid/x", nsjail.DeniedHost, "site.invalid", "--allow-host site.invalid", true},
		{"", `node -e 'fetch("http://site.invalid")'`, nsjail.DeniedHost, "site.invalid", "--allow-host site.invalid", true},
		{"", `python3 -c 'import urllib.request as r; r.urlopen("http://site.invalid")'`, nsjail.DeniedHost, "site.invalid", "--allow-host site.invalid", true},
		{"", "curl -sS " + address, nsjail.DeniedHost, address, "--allow-host " + address, true},
		{"--allow-host a.invalid", "curl -fsS http://b.invalid", nsjail.DeniedHost, "b.invalid:80", "--allow-host b.invalid:80", false},
		{"--allow-host a.invalid", "curl -sS --noproxy '*' http://a.invalid", nsjail.DeniedHost, "a.invalid:80", "no such host", false},
		{"", "unshare -U true", nsjail.DeniedSyscall, "unshare", "--nested", true},
		{"--fds 16", `python3 -c 'x = [open("README") for _ in range(20)]'`, nsjail.DeniedLimit, "descriptors", "--fds", true},
		{"--timeout 100ms", "sleep 60", nsjail.DeniedLimit, "timeout", "--timeout", false},
		{"--stage @/stage", `python3 -c 'import os; os.rename("private", "p")'`, nsjail.DeniedSyscall, "rename", "--stage", true},
	} {
		t.Run(c.script, func(t *testing.T) {
			testbed.Tool(t, strings.Fields(c.script)[0])
			h := newHost(t)
			result, d := h.confined(c.flags, sh(c.script)...)
			if len(d) != 1 || d[0].Kind != c.kind || d[0].Target != h.expand(c.target) || d[0].Guess != c.guess || !strings.Contains(d[0].Hint, h.expand(c.hint)) {
				t.Errorf("%+v\n%s", d, result.Stderr)
			}
		})
	}
}

func TestRootIsToldOfAnotherUsersFiles(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give files away")
	}
	h := newHost(t)
	h.run("chown", "-R", "65534:65534", "@")
	if result, d := h.confined("", "touch", "new"); len(d) != 1 || !strings.Contains(d[0].Hint, "--user 65534:65534") {
		t.Errorf("%+v\n%s", d, result.Stderr)
	}
	if result, _ := h.confined("--user 65534:65534", "touch", "new"); result.Status != 0 {
		t.Errorf("%+v", result)
	}
}

func TestSocketHint(t *testing.T) {
	testbed.Tool(t, "node")
	h := newHost(t)
	listener, err := net.Listen("unix", h.expand("@/data/socket"))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	result, d := h.confined("", "node", "-e", "net.connect('@/data/socket')")
	if len(d) != 1 || !strings.Contains(d[0].Hint, h.expand("--socket @/data/socket")) {
		t.Errorf("%+v\n%s", d, result.Stderr)
	}
}

func TestFailuresOfTheCommandsOwnGetNoHint(t *testing.T) {
	for _, command := range [][]string{
		{"false"}, {"cat", "absent"}, {"cat", "@/data/absent"}, {"cat", "/usr/absent"}, {"grep", "@/data", "README"},
		{"grep", "-q", "absent", "/etc/passwd"}, {"ls", "--bad-flag"}, {"mkdir", "/tmp/absent/x"}, {"cp", "absent", "@/out"},
		sh("no-such-program"), sh("./README"), sh("cat ~/.aws/credentials"), sh("echo >absent/x"), sh("cd /tmp/absent"),
		sh("touch x; chmod 0 x; cat x/y"), sh("echo 'see @/data/input' >&2; exit 1"), sh("echo 'mount failed' >&2; exit 1"),
		sh("head @/data/absent"), sh("wc <@/data/absent"), sh("cp absent ../out/new"), sh("echo ../data/input >list; cat absent"),
		sh("grep -q https://site.invalid README"), sh("set -u; echo $ABSENT"), sh("echo x >/dev/full"), sh("grep -q ../data/input README"),
		{"python3", "-c", "import absent"}, {"node", "absent.js"}, {"git", "log"},
	} {
		t.Run(strings.Join(command, " "), func(t *testing.T) {
			testbed.Tool(t, command[0])
			h := newHost(t)
			if control := h.run(command[0], command[1:]...); control.Status == 0 {
				t.Fatal("it passes unconfined")
			}
			if result, denials := h.confined("", command...); len(denials) > 0 || strings.Contains(result.Stderr, "spawnguard:") {
				t.Errorf("%+v\n%s", denials, result.Stderr)
			}
		})
	}
}

func TestARefusedWriteIsNamedAfterASuccess(t *testing.T) {
	for script, flag := range map[string]string{
		"touch private/x":                    "--rw @/project/private",
		"touch private/x; seq 100000 >&2":    "--rw @/project/private",
		"bash -c 'echo x >private/key'":      "--rw @/project/private/key",
		"cd private; touch x":                "--rw @/project/private",
		"rm private/key":                     "--rw @/project/private",
		"echo x >../out/new":                 "--rw @/out",
		"echo x >.envrc":                     "--rw @/project/.envrc",
		"cat ../data/input; ls ~/.ssh":       "",
		"test -w private; ../tools/greet":    "",
		"touch private/x 2>/dev/null":        "",
		"echo touch private/x: >&2; rm none": "",
	} {
		h := newHost(t)
		if control := newHost(t).run("sh", "-c", script); flag != "" && control.Status != 0 {
			t.Errorf("%s fails unconfined: %+v", script, control)
		}
		result, d := h.confined("--ro private", sh(script+"; true")...)
		named := len(d) == 1 && strings.Contains(d[0].Hint, h.expand(flag)+" ") && strings.HasSuffix(result.Stderr, d[0].Hint+"\n")
		if result.Status != 0 || flag == "" && len(d) > 0 || flag != "" && !named {
			t.Errorf("%s: status %d, %+v", script, result.Status, d)
		}
	}
}

func TestAHintDoesNotNeedEnglish(t *testing.T) {
	h := newHost(t)
	if _, d := h.confined("", sh("cat ../data/input 2>&1 | sed 's/No such.*/Datei oder Verzeichnis nicht gefunden/' >&2; exit 1")...); len(d) != 1 || d[0].Want.Value != h.expand("@/data/input") {
		t.Errorf("%+v", d)
	}
}

func TestOwnersThatTheSandboxCannotGive(t *testing.T) {
	h := newHost(t)
	hint := "newgrp"
	if os.Geteuid() == 0 {
		hint = "--no-same-owner"
	}
	h.run("tar", "cf", "a.tar", "--owner=54321", "--group=54321", "README")
	if result, d := h.confined("", "tar", "xf", "a.tar", "--same-owner"); len(d) != 1 || !strings.Contains(d[0].Hint, hint) {
		t.Errorf("%+v", result)
	}
	if result, _ := h.confined("", "tar", "xf", "a.tar", "--no-same-owner"); result.Status != 0 {
		t.Errorf("%+v", result)
	}
}

func TestHintsCannotProbeHiddenPlaces(t *testing.T) {
	h := newHost(t)
	h.run("ln", "-s", "@/home/notes/todo", "@/data/link")
	for present, absent := range map[string]string{"private/key": "private/absent", "~/.ssh/id_ed25519": "~/.ssh/absent"} {
		_, a := h.confined("--hide private", sh("cat "+present)...)
		_, b := h.confined("--hide private", sh("cat "+absent)...)
		if len(a) == 0 || !slices.Equal(a, b) {
			t.Errorf("%s can be told from %s: %v, %v", present, absent, a, b)
		}
	}
	if result, _ := h.confined("", "cat", "@/data/link"); strings.Contains(result.Stderr, "todo") {
		t.Errorf("a hint shows where an unshared link leads: %s", result.Stderr)
	}
}

func TestADeviceIsGrantedByItsHint(t *testing.T) {
	h := newHost(t)
	device := ""
	for _, name := range []string{"/dev/fuse", "/dev/net/tun", "/dev/kvm"} {
		if h.run("sh", "-c", "test -c "+name+" && true <>"+name).Status == 0 {
			device = name
		}
	}
	if device == "" && os.Geteuid() == 0 {
		testbed.Unavailable(t, "this machine has no /dev/fuse, /dev/net/tun or /dev/kvm")
	} else if device == "" {
		t.Skip("this user can open no device that a sandbox lacks")
	}
	use := sh("true <" + device + " && true <>" + device + " && cat /sys/class/misc/$(basename " + device + ")/dev")
	result, d := h.confined("", use...)
	if len(d) != 1 || !strings.Contains(d[0].Hint, "--device "+device+` (policy key "devices")`) {
		t.Fatalf("%+v\n%s", d, result.Stderr)
	}
	if result, _ := h.confined("--device "+device, use...); result != h.run(use[0], use[1:]...) {
		t.Errorf("%+v", result)
	}
	if result, _ := h.confined("--device "+device, sh("chmod u+r "+device+" || ls /sys/class")...); result.Stdout != "misc\n" {
		t.Errorf("more than its use was granted: %+v", result)
	}
}

func TestOnlyDevicesAreDevices(t *testing.T) {
	h := newHost(t)
	for _, name := range []string{"@/data", "@/data/input", "/dev", "/dev/pts", "/dev/shm"} {
		if result := h.run(testbed.Program("spawnguard"), "run", "--device", name, "true"); result.Status != 125 || !strings.Contains(result.Stderr, "device") {
			t.Errorf("%s: %+v", name, result)
		}
	}
}
