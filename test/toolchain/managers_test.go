package toolchain

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// install lays out versions of a program that prints its name and version.
func (p *project) install(dir, program string, versions ...string) {
	for _, version := range versions {
		p.write(dir+"/"+version+"/bin/"+program, "#!/bin/sh\necho "+program+" "+version+"\n")
	}
}

// withoutNamespaces runs the launcher on a host that forbids them.
func (p *project) withoutNamespaces(args ...string) testbed.Result {
	p.Helper()
	return p.try(slices.Concat([]string{
		testbed.Tool(p, "bwrap"), "--unshare-user", "--disable-userns", "--bind", "/", "/", "--dev", "/dev",
		testbed.Program("spawnguard"), "run", "--require", "landlock",
	}, args)...)
}

// chooses wants a version from a program outside, and in each kind of sandbox.
func (p *project) chooses(program, version string) {
	p.Helper()
	want := program + " " + version + "\n"
	for name, result := range map[string]testbed.Result{"outside": p.try(program), "inside": p.plain(program), "without namespaces": p.withoutNamespaces(program)} {
		if result != (testbed.Result{Stdout: want}) {
			p.Errorf("%s: want %q, got %+v", name, want, result)
		}
	}
}

func TestMise(t *testing.T) {
	p := newProject(t)
	p.outside("install -D " + fromNpm(t, "@jdxcode/mise-linux-x64/bin/mise") + " ~/.local/bin/mise")
	p.setPath(".local/share/mise/shims", ".local/bin")
	p.env = append(p.env, "MISE_OFFLINE=1")
	p.install("~/.local/share/mise/installs/node", "node", "16.0.0", "18.0.0", "20.0.0", "22.0.0")
	p.write("~/.config/mise/config.toml", "[tools]\nnode = \"20\"\n")
	p.outside("mise reshim")
	p.chooses("node", "20.0.0")

	p.write("~/.config/mise/config.toml", "[env]\nTOKEN = \"hunter2\"\n[tools]\nnode = { version = \"18\", postinstall = \"echo hunter2\" }\n")
	p.chooses("node", "18.0.0")
	p.write("~/src/mise.toml", "tools.node = \"16\"\nenv.TOKEN = \"hunter2\"\n")
	p.outside("mise trust -q ~/src/mise.toml")
	p.chooses("node", "16.0.0")

	// mise reads this one only because the user has trusted it.
	p.write("mise.toml", "tools.node = \"22\"\nenv.MODE = \"test\"\n")
	p.outside("mise trust -q")
	p.chooses("node", "22.0.0")
	p.env = append(p.env, "MISE_NODE_VERSION=20")
	p.chooses("node", "20.0.0")

	p.keepsSecret(".config/mise/age.txt", ".local/share/mise/installs/node/20.0.0/etc/npmrc")
	if env := p.must(p.plain("mise", "env")); strings.Contains(env, "hunter2") || !strings.Contains(p.outside("mise env"), "hunter2") {
		t.Errorf("mise's environment: %s", env)
	}
	p.outside("cp /bin/echo ~/.local/share/mise/installs/node/20.0.0/bin/node")
	p.want(p.guarded("node", "guarded"), "guarded")
}

// Each file is added to those before it, and overrules them.
func TestMiseReadsItsFilesInOrder(t *testing.T) {
	p := newProject(t)
	p.outside("install -D " + fromNpm(t, "@jdxcode/mise-linux-x64/bin/mise") + " ~/.local/bin/mise")
	p.setPath(".local/share/mise/shims")
	p.env = append(p.env, "MISE_OFFLINE=1", "MISE_ENV=ci", "MISE_TRUSTED_CONFIG_PATHS="+p.home)
	for i, file := range strings.Fields(`.tool-versions .config/mise/config.toml .config/mise/config.local.toml .config/mise/config.ci.toml src/.tool-versions
		src/.config/mise/conf.d/a.toml src/.config/mise/config.toml src/.mise/config.toml src/mise/config.toml src/mise.toml
		src/mise.local.toml src/mise/config.ci.toml src/mise.ci.toml src/mise.ci.local.toml`) {
		version := fmt.Sprint(10+i, ".0.0")
		p.install("~/.local/share/mise/installs/node", "node", version)
		if strings.HasSuffix(file, ".tool-versions") {
			p.write("~/"+file, "nodejs "+version+"\n")
		} else {
			p.write("~/"+file, "tools.node = '"+version+"'\nenv.TOKEN = 'hunter2'\n")
		}
		if i == 0 {
			p.outside("~/.local/bin/mise reshim")
		}
		p.Log(file)
		p.chooses("node", version)
	}
	p.want(p.plain("sh", "-c", "node"), p.outside("node"))
	p.keepsSecret(".local/bin/script", "src/mise/token")
}

func TestCorepack(t *testing.T) {
	p := newProject(t, "node")
	p.outside("mkdir ~/bin ~/node_modules; cp -r " + fromNpm(t, "corepack") + " ~/node_modules; ln -s ../node_modules/corepack/dist/pnpm.js ~/bin/pnpm; ln -s " + realTool(t, "node") + " ~/bin")
	p.setPath("bin")
	p.env = append(p.env, "COREPACK_ENABLE_NETWORK=0")
	const home = "~/.cache/node/corepack/"
	for _, version := range []string{"9.0.0", "9.1.0"} {
		p.write(home+"v1/pnpm/"+version+"/.corepack", `{"bin": {"pnpm": "pnpm.cjs"}, "hash": "sha1.0"}`)
		p.write(home+"v1/pnpm/"+version+"/pnpm.cjs", `console.log("pnpm `+version+`")`)
	}
	p.write(home+"lastKnownGood.json", `{"pnpm": "9.0.0"}`)
	p.chooses("pnpm", "9.0.0")
	p.write("package.json", `{"packageManager": "pnpm@9.1.0"}`)
	p.chooses("pnpm", "9.1.0")
	p.both("pnpm 9.1.0", "pnpm")

	const plant = `dir=${COREPACK_HOME:-$XDG_CACHE_HOME/node/corepack}/v1/pnpm/9.2.0; mkdir -p $dir && echo $dir`
	if result := p.plain("sh", "-c", plant); result.Status == 0 {
		t.Errorf("the user's versions are writable: %+v", result)
	}
	p.write("package.json", `{"packageManager": "pnpm@9.2.0+sha1.0"}`)
	p.want(p.plain("sh", "-c", plant), "/spawnguard/projects/")
}

func TestRbenv(t *testing.T) {
	p := newProject(t, "/usr/bin/rbenv")
	p.install("~/.rbenv/versions", "ruby", "3.1.0", "3.2.0", "3.3.0")
	p.install("~/built", "ruby", "head")
	p.setPath(".rbenv/shims")
	p.outside("ln -s ~/built/head ~/.rbenv/versions; rbenv rehash; rbenv global 3.1.0")
	p.chooses("ruby", "3.1.0")
	p.outside("cd ..; rbenv local 3.2.0")
	p.chooses("ruby", "3.2.0")
	p.env = append(p.env, "RBENV_VERSION=head")
	p.chooses("ruby", "head")
	p.write("~/.rbenv/plugins/private/.git/config", "[remote \"origin\"]\nurl = https://hunter2@example.com/a\n")
	p.keepsSecret(".rbenv/vars", ".gem/credentials")
}

func TestAsdf(t *testing.T) {
	p := newProject(t)
	p.write("~/tools/shims/node", "#!/bin/sh\nexec asdf node\n")
	p.write("~/bin/asdf", `#!/bin/sh
dir=$PWD; until [ -e "$dir/.tool-versions" ] || [ -z "$dir" ]; do dir=${dir%/*}; done
read -r _ version <"$dir/.tool-versions"
exec "$ASDF_DATA_DIR/installs/nodejs/${ASDF_NODEJS_VERSION:-$version}/bin/$1"`)
	p.install("~/tools/installs/nodejs", "node", "18", "20")
	p.write("~/dotfiles/tool-versions", "nodejs 18\n")
	p.outside("ln -s dotfiles/tool-versions ~/.tool-versions")
	p.setPath("tools/shims", "bin")
	p.env = append(p.env, "ASDF_DATA_DIR="+p.home+"/tools")
	p.chooses("node", "18")
	p.both("node 18", "node")
	p.env = append(p.env, "ASDF_NODEJS_VERSION=20")
	p.chooses("node", "20")

	// As a command that ran in ~/src could have left it.
	p.outside("ln -s ../.netrc ~/src/.tool-versions")
	p.keepsSecret(".netrc", "tools/installs/nodejs/20/etc/npmrc")
}

func TestVolta(t *testing.T) {
	p := newProject(t)
	p.write("~/.volta/bin/volta-shim", `#!/bin/sh
tools=${VOLTA_HOME:-$HOME/.volta}/tools
exec "$tools/image/node/$(tr -dc 0-9 <"$tools/user/platform.json")/bin/${0##*/}"`)
	p.write("~/.volta/tools/user/platform.json", `{"node": {"runtime": "20"}}`)
	p.install("~/.volta/tools/image/node", "node", "20")
	p.outside("ln -s volta-shim ~/.volta/bin/node")
	p.setPath(".volta/bin")
	p.chooses("node", "20")
	p.keepsSecret(".volta/hooks.json", ".volta/log/error.log")
}

func TestPnpmsStoreLasts(t *testing.T) {
	p := newProject(t, "tar")
	p.outside("install -D " + fromNpm(t, "@pnpm/exe.linux-x64/pnpm") + " ~/bin/pnpm")
	p.keepsPnpmsStore()
}

func TestPnpm10sStoreLasts(t *testing.T) {
	p := newProject(t, "tar", "node")
	p.outside("mkdir ~/bin ~/node_modules; cp -r " + fromNpm(t, "pnpm10") + " ~/node_modules; ln -s ../node_modules/pnpm10/bin/pnpm.cjs ~/bin/pnpm; ln -s " + realTool(t, "node") + " ~/bin")
	p.keepsPnpmsStore()
}

func (p *project) keepsPnpmsStore() {
	p.setPath("bin")
	p.write("~/package/package.json", `{"name": "greet", "version": "1.0.0"}`)
	p.outside("tar czf ~/greet.tgz -C ~ package")
	server := httptest.NewServer(http.FileServer(http.Dir(p.home)))
	p.write("package.json", `{"dependencies": {"greet": "`+server.URL+`/greet.tgz"}}`)
	p.must(p.run("--net", "host", "--", "pnpm", "install", "--config.update-notifier=false", "--registry", server.URL))
	server.Close()

	const again = "rm -rf node_modules; pnpm install --offline --frozen-lockfile >&2; cat node_modules/greet/package.json"
	p.want(p.plain("sh", "-ec", again), "greet")
	if names := p.outside("ls -A"); strings.Contains(names, "store") {
		p.Errorf("the store is in the project: %s", names)
	}
	p.outside("cp -r ../app ../other")
	if p.dir += "/../other"; p.plain("sh", "-ec", again).Status == 0 {
		p.Error("another project has the same store")
	}
}

func TestPlaywrightsBrowsersLast(t *testing.T) {
	p := newProject(t, "node")
	p.write("package.json", "{}")
	p.outside("mkdir node_modules; cp -r " + fromNpm(t, "playwright-core") + " node_modules")
	script := func(action string) string {
		return fmt.Sprintf(`const browser = require("playwright-core").chromium.executablePath(); %s`, action)
	}
	install := script(`fs.mkdirSync(path.dirname(browser), {recursive: true}); fs.writeFileSync(browser, "")`)
	look := script(`console.log("found", fs.existsSync(browser))`)
	p.env = append(p.env, "PLAYWRIGHT_BROWSERS_PATH="+p.home+"/browsers")
	p.must(p.run("--env-all", "--", "node", "-e", install))
	p.want(p.plain("node", "-e", look), "found true")
	p.want(p.try("node", "-e", look), "found false")
	if err := os.Rename(p.dir, p.dir+"2"); err != nil {
		t.Fatal(err)
	}
	p.dir += "2"
	p.want(p.plain("node", "-e", look), "found false")
}
