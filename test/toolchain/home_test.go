package toolchain

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// These tests lay out version managers in the scratch home, around copies of and
// links to the system's programs. The other tests use real ones where PATH has
// them.

func (p *project) setPath(dirs ...string) {
	p.env = append(p.env, "PATH="+p.home+"/"+strings.Join(dirs, ":"+p.home+"/")+":/usr/bin:/bin")
}

func realTool(t *testing.T, name string) string {
	path, _ := filepath.EvalSymlinks(testbed.Tool(t, name))
	return path
}

// fromNpm returns a path in the packages that package.json lists.
func fromNpm(t *testing.T, name string) string {
	path, _ := filepath.Abs("node_modules/" + name)
	if !exists(path) {
		testbed.Unavailable(t, "%s is missing; make test installs it", path)
	}
	return path
}

func TestNvm(t *testing.T) {
	p := newProject(t, "node")
	// As nvm installs it. A distribution's npm leaves its dependencies elsewhere.
	npm := fromNpm(t, "npm")
	const version = ".nvm/versions/node/v20.0.0"
	p.outside("mkdir -p ~/" + version + " && cd ~/" + version + " && mkdir -p bin lib/node_modules && cp " + realTool(t, "node") + " bin/node" +
		" && cp -r " + npm + " lib/node_modules/npm && ln -s ../lib/node_modules/npm/bin/npm-cli.js bin/npm")
	p.setPath(version + "/bin")
	p.writeNodeProject()
	p.both("checked by "+p.home+"/"+version+"/bin/node", "npm", "test")
	p.keepsSecret(".npmrc", ".nvm/.npmrc", version+"/etc/npmrc", ".npm/_logs/debug.log")
}

func TestPyenv(t *testing.T) {
	p := newProject(t, "/usr/bin/python3")
	p.write("~/.pyenv/shims/python3", "#!/usr/bin/env bash\nexport PYENV_ROOT="+p.home+"/.pyenv\nexec \"$PYENV_ROOT/libexec/pyenv\" \"${0##*/}\" \"$@\"\n")
	p.write("~/.pyenv/libexec/pyenv", "#!/usr/bin/env bash\nexec \"$PYENV_ROOT/versions/${PYENV_VERSION:-$(cat \"$PYENV_ROOT/version\")}/bin/$1\" \"${@:2}\"\n")
	p.write("~/.pyenv/version", "first\n")
	for _, version := range []string{"first", "second"} {
		p.outside("/usr/bin/python3 -m venv --copies --without-pip ~/.pyenv/versions/" + version)
	}
	p.setPath(".pyenv/shims")
	p.write("main.py", pythonProgram)
	p.both("echoed [3, 3, 3] "+p.home+"/.pyenv/versions/first", "python3", "main.py")
	p.env = append(p.env, "PYENV_VERSION=second")
	p.both("/versions/second", "python3", "-c", "import sys; print(sys.prefix)")
	p.keepsSecret(".pypirc", ".netrc", ".config/pip/pip.conf")
	if result := p.plain("touch", p.home+"/.pyenv/shims/planted"); result.Status == 0 {
		t.Error("pyenv's root is writable")
	}
}

func TestVirtualEnvironmentOutsideTheProject(t *testing.T) {
	p := newProject(t, "/usr/bin/python3")
	p.outside("/usr/bin/python3 -m venv --without-pip ~/.virtualenvs/app && cd ~/.virtualenvs/app/lib/*/site-packages && echo 'print(\"imported\")' >dependency.py")
	p.setPath(".virtualenvs/app/bin")
	p.both("imported", "python", "-c", "import dependency")
}

func TestRustup(t *testing.T) {
	p := newProject(t, "/usr/bin/cargo", "/usr/bin/rustc", "gcc", "git")
	p.env = append(p.env, "RUSTUP_HOME=")
	p.write("~/.cargo/bin/rustup", "#!/bin/sh\nhome=${RUSTUP_HOME:-$HOME/.rustup}\nread -r chosen <\"$home/settings.toml\"\nexec \"$home/toolchains/$chosen/bin/${0##*/}\" \"$@\"\n")
	p.write("~/.rustup/settings.toml", "stable\n")
	p.outside("mkdir -p ~/.rustup/toolchains/stable/bin && cp /usr/bin/cargo ~/.rustup/toolchains/stable/bin && ln -s /usr/bin/rustc ~/.rustup/toolchains/stable/bin" +
		" && ln -s rustup ~/.cargo/bin/cargo && ln -s rustup ~/.cargo/bin/rustc")
	p.setPath(".cargo/bin")

	// A dependency that the host has fetched, from a place that is then gone.
	p.write("~/greet/Cargo.toml", "[package]\nname = \"greet\"\nversion = \"0.1.0\"\n")
	p.write("~/greet/src/lib.rs", `pub const HELLO: &str = "hello from the host's store";`)
	p.write("Cargo.toml", "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\ngreet = { git = \"file://"+p.home+"/greet\" }\n")
	p.write("src/main.rs", `fn main() { println!("{}", greet::HELLO); }`)
	p.outside("(cd ~/greet && git init -q && git add . && git -c user.name=A -c user.email=a@example.com commit -qm first) && cargo fetch && rm -rf ~/greet")

	p.both("hello from the host's store", "cargo", "run")
	p.keepsSecret(".cargo/credentials.toml", ".cargo/credentials")
	if result := p.plain("touch", p.home+"/.cargo/git/planted"); result.Status == 0 {
		t.Error("the host's store is writable")
	}
}

func TestJDKInTheHomeDirectory(t *testing.T) {
	p := newProject(t, "javac")
	const jdk = ".sdkman/candidates/java/17"
	if err := os.MkdirAll(filepath.Dir(p.home+"/"+jdk), 0o755); err != nil {
		t.Fatal(err)
	}
	// Links that lead out of the installation may dangle.
	p.outside("cd " + filepath.Dir(filepath.Dir(realTool(t, "javac"))) + " && mkdir ~/" + jdk + " && { cp -rL bin conf lib release ~/" + jdk + " || true; } && ln -s 17 ~/" + jdk + "/../current")
	p.setPath(".sdkman/candidates/java/current/bin")
	p.env = append(p.env, "JAVA_HOME="+p.home+"/.sdkman/candidates/java/current")
	p.write("Main.java", `public class Main { public static void main(String[] args) { System.out.println(System.getProperty("java.home")); } }`)
	p.want(p.plain("sh", "-c", "$JAVA_HOME/bin/javac Main.java && java Main"), jdk)
	p.want(p.guarded("java", "Main"), jdk)
	p.keepsSecret(".m2/settings.xml", ".gradle/gradle.properties", ".sdkman/etc/config")
}

func TestLinksOnPath(t *testing.T) {
	p := newProject(t, "/usr/bin/python3")
	const venv = ".local/share/pipx/venvs/tool"
	p.outside("/usr/bin/python3 -m venv --without-pip ~/" + venv + " && cd ~/" + venv + "/lib/*/site-packages && echo 'print(\"imported\")' >dependency.py")
	p.write("~/"+venv+"/bin/tool", "#!"+p.home+"/"+venv+"/bin/python\nimport dependency\n")
	p.write("~/dotfiles/scripts/greet", "#!/bin/sh\necho hello\n")
	p.outside("mkdir ~/bin; ln -s ~/" + venv + "/bin/tool ../dotfiles/scripts/greet ~/bin; touch ~/.netrc; ln -s ../.netrc ~/bin/data")
	p.setPath("bin")
	const both = "tool && greet"
	p.want(p.plain("sh", "-c", both), p.outside(both))
	p.both("imported", "tool")
	p.want(p.run("--ro", p.home+"/bin", "--", "echo", "started"), "started")
	p.outside("rm ~/.netrc; echo hunter2 >~/.netrc")
	p.keepsSecret("dotfiles/scripts/token", ".local/share/pipx/logs/log")
}

func TestALinkedVirtualEnvironment(t *testing.T) {
	p := newProject(t, "/usr/bin/python3")
	const venv = ".local/share/pypoetry/venv"
	p.outside("mkdir -p ~/bin ~/python/bin ~/python/lib; cp " + realTool(t, "/usr/bin/python3") + " ~/python/bin; cd ~/python; cp -r /usr/lib/$(ls bin) lib; bin/python3.* -m venv --without-pip ~/" + venv +
		"; cd ~/" + venv + "/lib/*/site-packages; echo 'print(\"poetry 2\")' >dependency.py")
	p.write("~/"+venv+"/bin/poetry", "#!"+p.home+"/"+venv+"/bin/python\nimport dependency\n")
	p.write("~/dotfiles/bin/greet", "#!/bin/sh\n")
	// As a command that ran in the other project could have left it.
	p.write("~/src/other/bin/built", "#!/bin/sh\n")
	p.outside("mkdir ~/papers; ln -s ~/papers ~/src/other/lib; ln -s ~/" + venv + "/bin/poetry ~/dotfiles/bin/greet ~/src/other/bin/built ~/bin")
	p.setPath("bin")
	p.chooses("poetry", "2")
	p.want(p.plain("sh", "-c", "greet && built && poetry"), "poetry 2")
	p.keepsSecret(".local/share/pypoetry/auth.toml", "dotfiles/bin/deploy", "papers/diary")
}

func TestAnotherProjectCannotSteerWhatALinkShares(t *testing.T) {
	for name, planted := range map[string]string{
		"a repository":   "git init -q",
		"posing as Go":   "touch VERSION; mkdir -p pkg/tool",
		"a further link": "ln -sf ~/private/bin/run bin/tool",
		"an interpreter": "touch pyvenv.cfg; ln -s ~/private/bin/run bin/python",
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "git")
			p.write("~/other/bin/tool", "#!/bin/sh\n")
			p.write("~/private/bin/run", "#!/bin/sh\n")
			p.outside("mkdir -p ~/bin ~/other/lib ~/private/lib; ln -s ~/other/bin/tool ~/bin; cd ~/other; " + planted)
			p.setPath("bin")
			p.must(p.plain("sh", "-c", "tool"))
			if p.keepsSecret("other/.env", "private/lib/db.yml"); name == "a repository" {
				p.keepsSecret("other/lib/.env")
			}
		})
	}
}

func TestCertificatesNamedInConfiguration(t *testing.T) {
	p := newProject(t, "git", "npm")
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/-/ping" {
			_, _ = io.WriteString(w, "{}")
		}
	}))
	defer server.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	online := func(script string) testbed.Result { return p.run("--net", "host", "--", "sh", "-ec", script) }
	for _, c := range []struct{ tool, file, setting, script string }{
		{"git", ".gitconfig", "[http]\nsslCAInfo = ", "git ls-remote " + server.URL},
		{"git-host", ".gitconfig", "[http \"" + server.URL + "\"]\nsslCAInfo = ", "git ls-remote " + server.URL},
		{"npm", ".npmrc", "cafile=", "npm ping --no-update-notifier --fetch-retries 0 --registry " + server.URL},
		{"pip", ".config/pip/pip.conf", "[global]\ncert = ", `cat "${PIP_CERT:-$HOME/pip.pem}"`},
		{"cargo", ".cargo/config.toml", "[http]\ncainfo = ", `cat "${CARGO_HTTP_CAINFO:-$HOME/cargo.pem}"`},
	} {
		file := "~/" + c.tool + ".pem"
		p.write("~/"+c.file, c.setting+file+"\n")
		p.write(file, certificate)
		p.want(online(c.script), p.outside(c.script))
		p.must(p.plain("sh", "-c", "test ! -e "+file))
		p.write(file, certificate+"-----BEGIN PRIVATE KEY-----\n")
		p.must(online("test ! -e " + file))
		p.write("~/.kube/config", "token: secret\n"+certificate)
		p.outside("ln -sf ~/.kube/config " + file)
		p.must(online("test ! -e " + file))
	}
}

func TestACompanysCertificates(t *testing.T) {
	p := newProject(t, "curl", "node")
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "trusted") }))
	defer server.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	p.write("~/company/ca.pem", certificate)
	p.write("~/company/both.pem", certificate+"-----BEGIN PRIVATE KEY-----\n")
	fetch := `curl -sS ` + server.URL + `; node -e 'fetch("` + server.URL + `").then(r => r.text()).then(console.log)'`
	if result := p.run("--net", "host", "--", "sh", "-c", fetch); strings.Contains(result.Stdout, "trusted") {
		t.Fatal("it is trusted anyway")
	}
	p.env = append(p.env, "SSL_CERT_FILE="+p.home+"/company/ca.pem", "NODE_EXTRA_CA_CERTS="+p.home+"/company/ca.pem",
		"PIP_CERT="+p.home+"/company/both.pem", "GIT_SSL_CAPATH="+p.home+"/company")
	p.want(p.run("--net", "host", "--", "sh", "-c", fetch+"; ls ~/company; echo [$PIP_CERT$GIT_SSL_CAPATH]"), p.outside(fetch)+"ca.pem\n[]\n")
	p.want(p.plain("sh", "-c", "test -e ~/company || echo absent $SSL_CERT_FILE."), "absent .")
}
