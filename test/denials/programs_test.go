package denials_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// A failure is a real program meeting the sandbox. The script passes unconfined,
// and confined once the flags of its hints have been added, one run after another.
type failure struct {
	setup, flags, script string
	hints                string
}

const (
	commit     = "git -c user.name=A -c user.email=a commit -q --allow-empty -m a"
	repository = "git init -q; " + commit + "; "
	crate      = `crate() { mkdir -p $1/src; printf '[package]\nname="%s"\nversion="0.1.0"\n[dependencies]\n' $2 >$1/Cargo.toml; touch $1/src/lib.rs; }; `
	module     = `mkdir ../lib; echo '{"name":"lib","version":"1.0.0"}' >../lib/package.json; touch ../lib/index.js; echo {} >package.json; `
	wheel      = `mkdir -p w/lib-1.dist-info ../wheels; cd w/lib-1.dist-info; printf 'Metadata-Version: 2.1\nName: lib\nVersion: 1\n' >METADATA
		printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >WHEEL; touch RECORD; cd ..; python3 -m zipfile -c ../../wheels/lib-1-py3-none-any.whl *; cd ..; `
	pip     = "python3 -m pip install -q --no-index --disable-pip-version-check "
	class   = `echo 'class A { public static void main(String[] a) throws Exception { if (a.length > 0) java.nio.file.Files.readString(java.nio.file.Path.of(System.getenv("HOME"), a[0])); } }' >A.java; javac A.java; `
	archive = "tar cf a.tar README; "
)

var fileFailures = []failure{
	{"cd ../data; " + repository, "", "git clone -q ../data copy", "--ro @/data"},
	{"cd ../data; " + repository, "", "git -C ../data log", "--ro @/data"},
	{repository + "git clone -q --bare . ../up.git; git remote add up @/up.git", "", "git fetch up", "--ro @/up.git"},
	{repository + "git init -q --bare ../up.git", "", "git push -q ../up.git HEAD:refs/heads/new", "--ro @/up.git, --rw @/up.git"},
	{repository, "--ro .", "git add README", "--rw @/project/.git"},
	{"echo Port 1 >../data/config", "", "ssh -F ../data/config -G site.invalid", "--ro @/data/config"},
	{"ssh-keygen -q -N '' -f ~/.ssh/key", "", "ssh-keygen -y -f ~/.ssh/key", "--ro @/home/.ssh"},
	{"", "", "ssh-add -D", "--env SSH_AUTH_SOCK, --socket @/run/agent"},
	{"", "", "curl -sS file://@/data/input", "--ro @/data/input"},
	{"", "", "curl -sS -o ../out/new file://@/project/README", "--rw @/out"},
	{"", "", "curl -sS --unix-socket @/run/http http://localhost/", "--socket @/run/http"},
	{"", "", "docker -H unix://@/run/http ps", "--socket @/run/http"},
	{"", "", "psql -h @/run -U ann -c ''", "--socket @/run/.s.PGSQL.5432"},
	{crate + `crate . app; crate ../lib lib; echo 'lib={path="../lib"}' >>Cargo.toml`, "", "cargo check -q --offline", "--ro @/lib"},
	{crate + "crate . app", "--ro @/out", "cargo check -q --offline --target-dir ../out", "--rw @/out"},
	{wheel, "", pip + "--target site ../wheels/lib-1-py3-none-any.whl", "--ro @/wheels/lib-1-py3-none-any.whl"},
	{wheel, "", pip + "--target site --find-links ../wheels lib", "--ro @/wheels"},
	{"touch ../data/needs.txt", "", pip + "--target site -r ../data/needs.txt", "--ro @/data/needs.txt"},
	{wheel, "--ro @", pip + "--target ../out --upgrade ../wheels/lib-1-py3-none-any.whl", "--rw @/out"},
	{module, "", "npm pack --offline ../lib", "--ro @/lib"},
	{module, "--ro @", "npm install --offline --global --prefix ../out ../lib", "--rw @/out"},
	{module, "", `node -e 'require("../lib")'`, "--ro @/lib"},
	{class + "jar cfe ../data/a.jar A A.class", "", "java -jar ../data/a.jar", "--ro @/data/a.jar"},
	{class, "", "java A notes/todo", "--ro @/home/notes/todo"},
	{class, "--ro @", "javac -d ../out A.java", "--rw @/out"},
	{archive, "", "tar xf a.tar -C ../out", "--ro @/out, --rw @/out"},
	{archive, "--ro @/project/private", "tar xf a.tar -C private", "--rw @/project/private"},
	{"mkdir docs", "--ro docs --ro @/project/private", "env -C private touch x", "--rw @/project/private"},
	{`printf 'all:\n\ttouch x\n' >private/Makefile`, "--ro @/project/private", "make -C private", "--rw @/project/private"},
	{`printf 'all:\n\tcd private; touch x\n' >Makefile`, "--ro @/project/private", "make", "--rw @/project/private"},
	{archive, "", "tar czf ../out/a.tgz README", "--rw @/out"},
	{archive, "", "tar cf b.tar ../data", "--ro @/data"},
	{"mkdir ../lib; echo module lib >../lib/go.mod; printf 'module app\nrequire lib v0.0.0\nreplace lib => ../lib\n' >go.mod", "", "go list -m all", "--ro @/lib"},
	{"echo all: >../data/rules.mk; echo include ../data/rules.mk >Makefile", "", "make", "--ro @/data/rules.mk"},
	{"echo 'all: ../data/input' >Makefile", "", "make", "--ro @/data/input"},
	{"touch ../data/a.h; echo '#include <a.h>' >a.c", "", "gcc -I../data -c a.c", "--ro @/data"},
	{"touch a.c", "", "gcc -c -o ../out/a.o a.c", "--rw @/out"},
	{"", "", "sqlite3 ../out/db 'create table t(a)'", "--rw @/out"},
	{"echo 1 >../data/a.pl", "", `perl -e 'require "../data/a.pl"'`, "--ro @/data/a.pl"},
	{"", "", `python3 -c 'import os; os.environ["DEPLOY_TARGET"]'`, "--env DEPLOY_TARGET"},
	{"", "", `set -u; echo $DEPLOY_TARGET`, "--env DEPLOY_TARGET"},
}

const (
	login  = "ssh -F none -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes "
	client = `echo 'class A { public static void main(String[] a) throws Exception { new java.net.Socket(a[0], Integer.parseInt(a[1])); } }' >A.java; javac A.java; `
	web    = "--allow-host 127.0.0.1:%web"
)

var networkFailures = []failure{
	{"", "", login + "-p %ssh 127.0.0.1 true", "--allow-host 127.0.0.1:%ssh"},
	{"", "", login + "-q -p%ssh localhost true", "--allow-host 127.0.0.1:%ssh"},
	{"", "", "psql -h 127.0.0.1 -p %database -U ann -c ''", "--allow-host 127.0.0.1:%database"},
	{"", "", "psql -U ann -c '' postgres://localhost:%database/db", "--allow-host 127.0.0.1:%database"},
	{client, "", "java A localhost %web", web},
	{"", "", "curl -fsS http://localhost:%web/", web},
	{"", "", "curl -s http://127.0.0.1:%web/", web},
	{"", "", "docker -H tcp://127.0.0.1:%web ps", web},
	{repository + "git clone -q --bare . ../www/up.git; git -C ../www/up.git update-server-info", "", "git ls-remote http://127.0.0.1:%web/files/up.git", web},
	{wheel + "mv ../wheels ../www", "", pip + "--retries 0 --target site http://127.0.0.1:%web/files/lib-1-py3-none-any.whl", web},
	{module + "mkdir ../www; tar czf ../www/lib.tgz -C .. lib", "", "npm install --no-audit --no-update-notifier --fetch-retries 0 http://127.0.0.1:%web/files/lib.tgz", web},
	{crate + `(crate ../lib lib; cd ../lib; git init -q; git add .; ` + commit + `; git clone -q --bare . ../www/lib; git -C ../www/lib update-server-info)
		crate . app; echo 'lib={git="http://127.0.0.1:%web/files/lib"}' >>Cargo.toml`, "", "cargo fetch -q --config net.retry=0 --config net.git-fetch-with-cli=true", web},
}

var advisedFlag = regexp.MustCompile(`allow it with (--\S+ \S+) \(`)

func (f failure) check(t *testing.T, prepare func(host) host) {
	t.Parallel()
	if program := strings.Fields(f.script)[0]; program != "set" {
		testbed.Tool(t, program)
	}
	fresh := func() host {
		h := prepare(newHost(t))
		if result := h.run("sh", "-ec", f.setup); result.Status != 0 {
			t.Fatalf("setting up: %+v", result)
		}
		return h
	}
	if control := fresh().run("sh", "-c", f.script); control.Status != 0 {
		t.Fatalf("it fails unconfined: %+v", control)
	}
	h, flags := fresh(), f.flags
	for want := range strings.SplitSeq(f.hints, ", ") {
		result, denials := h.confined(flags, sh(f.script)...)
		advised := advisedFlag.FindAllStringSubmatch(result.Stderr, -1)
		if result.Status == 0 || len(advised) != 1 || len(denials) != 1 || advised[0][1] != h.expand(want) {
			t.Fatalf("with %q, want a failure and the one hint %s, got status %d and:\n%s", flags, want, result.Status, result.Stderr)
		}
		if _, path, _ := strings.Cut(want, "--rw "); strings.Contains(result.Stderr, "out of --ro") {
			flags = strings.Replace(flags, "--ro "+path, "", 1)
		}
		flags += " " + want
	}
	if result, _ := h.confined(flags, sh(f.script)...); result.Status != 0 || advisedFlag.MatchString(result.Stderr) {
		t.Errorf("with %q: %+v", flags, result)
	}
}

func TestRealProgramsPassOnceTheirHintsAreFollowed(t *testing.T) {
	for _, f := range append(fileFailures, networkFailures...) {
		t.Run(f.script, func(t *testing.T) { f.check(t, host.withServers) })
	}
}

// No name leaves the sandbox here, which has no network.
func TestTheHintNamesTheHostThatWasLookedUp(t *testing.T) {
	for script, setup := range map[string]string{
		login + "site.invalid":                                          "",
		"psql -U ann -h site.invalid":                                   "",
		"java A site.invalid 80":                                        client,
		"curl -s https://site.invalid":                                  "",
		"docker -H tcp://site.invalid:2375 ps":                          "",
		"git clone site.invalid:repository":                             "",
		"npm view --fetch-retries 0 --registry http://site.invalid a":   "",
		"python3 -m pip download --retries 0 -i https://site.invalid a": "",
		"cargo fetch --config net.retry=0":                              crate + `crate . app; echo 'lib={git="https://site.invalid/lib"}' >>Cargo.toml`,
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			h := newHost(t).withServers()
			h.run("sh", "-ec", setup)
			if result, d := h.confined("", sh(script)...); len(d) != 1 || !strings.Contains(d[0].Hint, "--allow-host site.invalid ") {
				t.Errorf("%+v", result)
			}
		})
	}
}

func (h host) withoutNamespaces(args ...string) testbed.Result {
	return h.run(testbed.Tool(h.t, "bwrap"), append([]string{"--unshare-user", "--disable-userns", "--bind", "/", "/", "--dev", "/dev", testbed.Program("spawnguard"), "run"}, args...)...)
}

func TestWithoutNamespacesTheHintIsTheHostsTemporaryDirectory(t *testing.T) {
	t.Setenv("TMPDIR", "/var/tmp") // a home in /tmp could not be kept out of it
	testbed.Tool(t, "/usr/bin/python3")
	for script, dir := range map[string]string{
		"touch /tmp/denials-$$ && rm /tmp/denials-$$":                                "/tmp",
		`/usr/bin/python3 -c 'open("/tmp/denials-'$$'", "w")' && rm /tmp/denials-$$`: "/tmp",
		"/usr/bin/python3 -c 'import multiprocessing as m; m.Lock()'":                "/dev/shm",
	} {
		h := newHost(t)
		if control := h.run("sh", "-c", script); control.Status != 0 {
			t.Fatalf("%s fails unconfined: %+v", script, control)
		}
		if result := h.withoutNamespaces(sh(script)...); result.Status == 0 || !strings.Contains(result.Stderr, "allow it with --rw "+dir+" ") {
			t.Errorf("%s: %+v", script, result)
		}
		if result := h.withoutNamespaces("--rw", dir, "sh", "-c", script); result.Status != 0 {
			t.Errorf("%s with --rw %s: %+v", script, dir, result)
		}
	}
}

func TestWithoutNamespacesTheHintIsTheHostsNetwork(t *testing.T) {
	run := newHost(t).withServers().withoutNamespaces
	for _, script := range []string{"curl -sS http://127.0.0.1:%web/", "psql -h 127.0.0.1 -p %database -U ann -c ''", `node -e 'net.connect(%web, "127.0.0.1").end().resume()'`} {
		if result := run("sh", "-c", script); result.Status == 0 || !strings.Contains(result.Stderr, "allow it with --net host ") || strings.Contains(result.Stderr, "--allow-host") {
			t.Errorf("%s: %+v", script, result)
		}
		if result := run("--net", "host", "sh", "-c", script); result.Status != 0 {
			t.Errorf("%s: %+v", script, result)
		}
	}
}
