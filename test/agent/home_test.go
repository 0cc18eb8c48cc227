package agent

import (
	"os"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestAHomeLastsApartFromTheRealOne(t *testing.T) {
	u := newUser(t)
	u.outside("echo real > ~/note")
	const write = "echo one > ~/new && mv ~/new ~/note && mkdir -p ~/.d/e && chmod 500 ~/.d"
	u.prints(u.run("", write), "")
	u.fails(u.run("", "cat ~/note"), "No such file")

	if got := u.run("--home h", write); got.Status != 0 || got.Stderr != "" {
		t.Errorf("nothing is lost, so nothing should be said: %+v", got)
	}
	u.prints(u.in("other").run("--home h", "cat ~/note; echo $HOME"), "one\n"+u.home+"\n")
	u.fails(u.run("--home g", "cat ~/note"), "No such file")
	if got := u.outside(`cat ~/note "$($SG home path h)/note"; $SG home list`); got != "real\none\nNAME  FOR\ng     every project\nh     every project\n" {
		t.Errorf("outside: %q", got)
	}
	u.prints(u.spawnguard("home", "remove", "h"), "")
	u.fails(u.spawnguard("home", "path", "h"), "there is no home")
	u.fails(u.spawnguard("home", "remove", ".."), "there is no home")
	u.fails(u.run("--home ../x", "true"), "cannot name a home")
	u.fails(u.run("--home g --rw "+u.home, "true"), "one home")
}

func TestTwoRunsShareAHome(t *testing.T) {
	u := newUser(t)
	first := u.session("--home h")
	u.prints(u.run("--home h", "echo second > ~/new && mv ~/new ~/note"), "")
	if got, _ := first.do("cat ~/note"); got != "second\n" {
		t.Errorf("the first run read %q", got)
	}
	u.fails(u.spawnguard("home", "remove", "h"), "in use")
	first.end()
	u.prints(u.spawnguard("home", "remove", "h"), "")
}

func TestAHomeWorksWithoutNamespaces(t *testing.T) {
	u := newUser(t)
	fallback := testbed.Tool(t, "bwrap") + ` --unshare-user --disable-userns --bind / / --dev /dev --proc /proc $SG run --home h -- sh -c `
	u.outside(fallback + `'echo kept > ~/note'`)
	u.prints(u.run("--home h", "cat ~/note"), "kept\n")
}

func TestNoOtherRunCanWriteAHome(t *testing.T) {
	u := newUser(t)
	u.prints(u.run("--home h", "true"), "")
	dir := strings.TrimSpace(u.outside("$SG home path h"))
	u.fails(u.run("--rw "+u.home, "touch "+dir+"/.bashrc"), "Read-only")
	u.outside("touch " + dir + "/.bashrc")
}

func TestWhatIsLeftInAHomeSteersNoMount(t *testing.T) {
	u := newUser(t)
	u.outside("mkdir ~/victim")
	u.prints(u.run("--home h", "ln -s "+u.home+"/victim ~/deep"), "")
	u.fails(u.in("deep/er").run("--home h", "true"), "deep")
	if entries := must(os.ReadDir(u.home + "/victim")); len(entries) > 0 {
		t.Errorf("a mount point was made through the link: %v", entries)
	}
}

func TestALinkInAHomeFollowsTheHosts(t *testing.T) {
	u := newUser(t)
	u.outside("mkdir ~/v1 ~/v2; echo 1 > ~/v1/n; echo 2 > ~/v2/n; ln -s v1 ~/current")
	u.prints(u.run("--home h --ro ~/current", "cat ~/current/n"), "1\n")
	u.outside("ln -sfn v2 ~/current")
	u.prints(u.run("--home h --ro ~/current", "cat ~/current/n"), "2\n")
}

func TestProjectsShareOnlyTheirLogins(t *testing.T) {
	const flags = "--home h --home-per-project --home-login .t/token --home-login .t.json#/auth/user"
	u := newUser(t)
	other := u.in("other")
	u.prints(u.run(flags, `mkdir ~/.t; echo one > ~/.t/token; echo hook > ~/.bashrc; echo '{"hook": "x", "auth": {"user": "me", "run": "x"}}' > ~/.t.json`), "")
	other.prints(other.run(flags, "cat ~/.t/token ~/.t.json; test ! -e ~/.bashrc"), "one\n"+`{"auth":{"user":"me"}}`+"\n")
	u.prints(u.run(flags, "cat ~/.bashrc"), "hook\n")

	// A token that is renewed, by a rename, reaches a run that is going on.
	waiting, renewing := u.session(flags), other.session(flags)
	renewing.do("echo two > ~/.t/new && mv ~/.t/new ~/.t/token")
	u.eventually("the new token", func() bool {
		got, _ := waiting.do("cat ~/.t/token")
		return got == "two\n"
	})
	waiting.end()
	renewing.do("rm ~/.t/token; echo {} > ~/.t.json")
	renewing.end()
	u.prints(u.run(flags, "ls ~/.t; tr -d ' ' < ~/.t.json"), `{"hook":"x","auth":{"run":"x"}}`+"\n")

	u.prints(u.spawnguard("home", "remove", "--project", "h"), "")
	u.prints(u.spawnguard("home", "list"), "NAME  FOR\nh     "+other.dir+"\n")
}

func TestAnotherProjectAtTheSamePathGetsItsOwnHome(t *testing.T) {
	const flags = "--home h --home-per-project"
	u := newUser(t).in("clone")
	u.prints(u.run(flags, "echo hook > ~/.profile"), "")
	u.prints(u.run(flags, "cat ~/.profile"), "hook\n")
	u.outside("cd ..; mv clone old; git init -q clone")
	u.prints(u.run(flags, "test ! -e ~/.profile"), "")
	u.outside(`$SG home list | grep -q "what was once at $PWD"; test ! -e "$($SG home path h)/.profile"`)
	u.prints(u.spawnguard("home", "remove", "--project", "h"), "")
	u.outside("! $SG home list 2>&1 | grep -q clone")
}

func TestALoginIsNeverReadOrWrittenThroughALink(t *testing.T) {
	const flags = "--home h --home-per-project --home-login .t/token"
	u := newUser(t)
	other := u.in("other")
	u.outside("mkdir ~/private; echo secret > ~/private/token")
	u.prints(u.run(flags, "ln -s "+u.home+"/private ~/.t"), "")
	other.prints(other.run(flags, "test ! -e ~/.t/token && mkdir ~/.t && echo planted > ~/.t/token"), "")
	u.prints(u.run(flags, "rm ~/.t; mkdir ~/.t; mkfifo ~/.t/token"), "")
	if got := u.outside("cat ~/private/token"); got != "secret\n" {
		t.Errorf("the host's file now holds %q", got)
	}
}

func TestAHomeOfALaterVersionIsLeftAlone(t *testing.T) {
	u := newUser(t)
	u.outside("mkdir -p ~/.local/state/spawnguard/homes/h/all/files; cd ~/.local/state/spawnguard/homes/h; echo 1 > version; echo kept > all/files/note")
	u.prints(u.run("--home h", "cat ~/note"), "kept\n")
	u.outside("echo 2 > ~/.local/state/spawnguard/homes/h/version")
	u.fails(u.run("--home h", "true"), "upgrade spawnguard")
}

func TestAHomeKeepsTheCommandsVersionOfAProtectedFile(t *testing.T) {
	const flags = "--home h --home-keeps .claude/local.json"
	u := newUser(t)
	u.outside("mkdir .claude")
	u.fails(u.run("--home h", "echo one > .claude/local.json"), "Read-only")
	for _, nested := range []string{"", " --nested"} {
		if got := u.run(flags+nested, "echo one > .claude/new && mv .claude/new .claude/local.json"); got.Status != 0 || got.Stderr != "" {
			t.Errorf("%+v", got)
		}
		u.prints(u.run(flags+nested, "echo two >> .claude/local.json"), "")
		u.prints(u.run(flags+nested, "cat .claude/local.json; rm .claude/local.json"), "one\ntwo\n")
	}
	if got := u.run(flags, "ls .claude; echo own | tee .claude/local.json > .claude/settings.json"); got.Stdout != "" || !strings.Contains(got.Stderr, "settings.json") {
		t.Errorf("the other files should be held: %+v", got)
	}
	u.outside(`test -z "$(ls .claude)"; echo edited > .claude/local.json; touch -d yesterday .claude/local.json`)
	u.prints(u.run(flags, "cat .claude/local.json"), "edited\n")
}

func TestRunsWithNoProjectShareNoHome(t *testing.T) {
	u := newUser(t)
	u.in("other")
	u.dir = u.home
	u.prints(u.run("--home h --home-per-project --rw app", "touch ~/.bashrc"), "")
	u.prints(u.run("--home h --home-per-project --rw app", "ls ~/.bashrc >/dev/null"), "")
	u.fails(u.run("--home h --home-per-project --rw other", "ls ~/.bashrc"), "No such file")
}
