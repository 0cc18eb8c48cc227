package agent

import (
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// dial prints what a bare socket hears from a server.
func dial(host, port string) string {
	return `python3 -c 'import socket; print(socket.create_connection(("` + host + `", ` + port + `), 90).recv(99).decode())'`
}

func TestAnyClientReachesWhatIsAllowedAndNothingElse(t *testing.T) {
	u := newUser(t)
	const greeting = "SSH-2.0-greeter\r\n"
	port := u.greeter("::", greeting)
	testbed.WriteFile(t, u.dir+"/Dial.java", `class Dial { public static void main(String[] a) throws Exception {
		System.out.print(new String(new java.net.Socket(a[0], Integer.parseInt(a[1])).getInputStream().readNBytes(15))); } }`, 0o644)
	for tool, script := range map[string]string{
		"python3": dial("HOST", port),
		"ssh":     "ssh -F none -v -p " + port + " HOST 2>&1 | grep 'remote software'",
		"java":    "java -Xshare:auto -XX:TieredStopAtLevel=1 Dial.java HOST " + port,
		"node":    `node -e 'net.connect(` + port + `, "HOST").on("data", d => { console.log("" + d); process.exit() })'`,
		"bash":    `bash -c 'head -1 < /dev/tcp/HOST/` + port + `'`,
	} {
		testbed.Tool(t, tool)
		cases := [][3]string{{"git.test", "git.test:" + port, "other.test"}}
		if tool == "bash" {
			cases = append(cases, [][3]string{
				{"git.test", "git.test", "git.test:1"},
				{"a.wild.test", "*.wild.test", "wild.test"},
				{"intranet.test", "intranet.test," + private, "intranet.test"},
				{public, public + ":" + port, public + ":1,git.test"},
				{private, private, "intranet.test"},
				{"127.0.0.1", "127.0.0.1:" + port, "127.0.0.1:1"},
				{"localhost", "127.0.0.1", "localhost"},
				{"::1", "[::1]:" + port, "127.0.0.1:" + port},
			}...)
		}
		for _, c := range cases {
			script := strings.ReplaceAll(script, "HOST", c[0])
			if control := u.outside(script); !strings.Contains(control, "greeter") {
				t.Fatalf("unconfined, %s printed %q", script, control)
			}
			if got := u.run("--allow-host "+c[1], script); !strings.Contains(got.Stdout, "greeter") {
				t.Errorf("with %s allowed, %s: %+v", c[1], script, got)
			}
			if got := u.run("--allow-host "+c[2], script); strings.Contains(got.Stdout, "greeter") {
				t.Errorf("with only %s allowed, %s got through", c[2], script)
			}
		}
	}
}

func TestANameThatIsNotAllowedResolvesToNothingAndNoQueryLeaves(t *testing.T) {
	u := newUser(t)
	u.outside("! getent hosts control.leak.test && getent hosts other.test")
	got := u.run("--allow-host api.test", "getent ahosts api.test >/dev/null && ! getent hosts other.test && ! getent ahosts data.leak.test")
	u.prints(got, "")
	if !strings.Contains(got.Stderr, "--allow-host data.leak.test") {
		t.Errorf("the refusal is not named: %q", got.Stderr)
	}
	queries.Lock()
	defer queries.Unlock()
	if seen := queries.text.String(); !strings.Contains(seen, "control\x04leak") || strings.Contains(seen, "data\x04leak") {
		t.Errorf("the name server saw %q", seen)
	}
}

func TestARefusedConnectionSaysWhatWouldAllowIt(t *testing.T) {
	u := newUser(t)
	port := u.greeter("::", "hello\n")
	for host, hint := range map[string]string{"api.test": "api.test:" + port, "git.test": "git.test", private: private, "127.0.0.1": "127.0.0.1:" + port} {
		script := "ssh -F none -p " + port + " " + host
		u.fails(u.run("--allow-host api.test:1", script), "--allow-host "+hint+" ")
	}
}

func TestAPublishedPortStaysTheSandboxsOwn(t *testing.T) {
	u := newUser(t)
	listener, port := u.listen("127.0.0.1")
	listener.Close()
	s := u.session("--allow-host 127.0.0.1 --publish " + port)
	s.do("echo own > page; python3 -m http.server -b 127.0.0.1 " + port + " >/dev/null 2>&1 &")
	u.eventually("the page", func() bool { return u.outside("curl -s 127.0.0.1:"+port+"/page || true") == "own\n" })
}

// Pacing, which BBR does, would nearly double the time of a bulk transfer.
func TestTheHopToTheProxyIsNotPaced(t *testing.T) {
	u := newUser(t)
	port := u.greeter("::", "hello\n")
	for _, host := range []string{"git.test", "127.0.0.1", public} {
		u.prints(u.run("--allow-host "+host+":"+port, `python3 -c 'import socket; s = socket.create_connection(("`+host+`", `+port+`), 90)
print(s.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 4).decode())'`), "reno\n")
	}
}
