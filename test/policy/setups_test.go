package policy

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestASetupIsSavedUsedAndRemoved(t *testing.T) {
	s := newShell(t, `{"allowedRoots":["app"],"commands":{"cat":{}}}`)
	s.want(1, words("run cat ../other/file"))
	s.want(0, words("setup save mine --ro ../other --rw ../later --env KEY=hunter2"), "~/later does not exist")
	s.want(0, words("setup save more --with no-dotenv --with mine"))
	s.want(0, words("run --with more cat ../other/file"), "outside")
	s.want(0, words("run --with github --with mine cat ../other/file"), "outside")
	s.want(0, words("run --policy ../p.json --with mine cat ../other/file"), "outside")
	s.sh("mkdir ../later; spawnguard run --with mine touch ../later/made; test -f ../later/made")
	if list := s.want(0, words("setup list"), "built in", "--ro ~/other", "KEY=..."); strings.Contains(list.Stdout, "hunter2") {
		t.Errorf("the list shows a value: %s", list.Stdout)
	}
	s.want(0, words("setup show mine"), `"version": 1`, `"readOnly"`)
	s.sh(`test "$(stat -c %a ~/.config/spawnguard/setups/mine.json)" = 600`)
	s.want(0, words("setup save mine --env A"), "it replaces: --ro ~/other")
	s.want(0, words("setup remove mine"))
	s.want(125, words("run --with more true"), `no set-up "mine"`, "named by the set-up more")
	s.want(125, words("setup remove github"), "built in")
	s.want(125, words("setup save ../x --env A"), "cannot name a set-up")
	s.want(125, words("setup save empty"), "give the flags")
}

func TestASetupHasNoLimitsUnlessItSetsThem(t *testing.T) {
	s := newShell(t, "")
	s.sh(`spawnguard setup save plain --env A; spawnguard setup save tight --fds 40
		test "$(spawnguard run --with plain sh -c 'ulimit -n')" = "$(ulimit -n)"
		test "$(spawnguard run --with tight sh -c 'ulimit -n')" = 40
		test "$(spawnguard run --with tight --fds 50 sh -c 'ulimit -n')" = 50`)
}

func TestSetupFilesAsPeopleSaveThem(t *testing.T) {
	s := newShell(t, "")
	write := func(name, text string) {
		testbed.WriteFile(t, s.home+"/.config/spawnguard/setups/"+name+".json", text, 0o600)
	}
	write("github", "\ufeff// mine\r\n{\"hidden\": [\"file\", \"gone\",],}\r\n")
	s.want(1, words("run --with github cat file"), `out of "hidden" in the set-up github`)
	write("a", `{"with":["b"]}`)
	write("b", `{"with":["c"]}`)
	write("c", `{"with":["b"]}`)
	s.want(125, words("run --with a true"), "loop: b with c with b")
	write("c", `{}`)
	s.want(125, words("setup save c --with a"), "loop: c with a with b with c")
	s.want(0, words("run --with a true"))
	write("c", `{"version": 2, "later": true}`)
	s.want(125, words("run --with a true"), "c.json:1:", "reads version 1")
	write("c", "{\n\"readonly\": []}")
	s.want(0, words("setup list"), `c.json:2: unknown key "readonly"`)
}

func TestHiddenGlobs(t *testing.T) {
	s := newShell(t, `{"allowedRoots":["app"],"hidden":["**/.env*"],"commands":{"sh":{"mayRun":"any","effect":"write"}}}`)
	// A command may have locked a directory to keep the search out.
	s.sh("mkdir -p a/b locked; for f in .env a/b/.env.local locked/.env; do echo secret >$f; done")
	t.Cleanup(func() { _ = os.Chmod(s.dir+"/locked", 0o755) })
	script := []string{"sh", "-c", "chmod 755 locked; cat file .env a/b/.env.local locked/.env 2>/dev/null; true"}
	for flags, want := range map[string]int{"run": 3, "run --hide **/.env*": 0, "run --with no-dotenv": 0, "run --policy ../p.json": 0} {
		s.sh("chmod 0 locked")
		// Root's search is not kept out, and no run can unlock what was locked before it.
		if os.Geteuid() == 0 || want > 0 {
			s.sh("chmod 755 locked")
		}
		if out := s.want(0, append(words(flags), script...), "inside").Stdout; strings.Count(out, "secret") != want {
			t.Errorf("%s: %s", flags, out)
		}
	}
}

func TestExplainingCreatesNothing(t *testing.T) {
	s := newShell(t, `{"allowedRoots":["app"],"commands":{"make":{"effect":"write"},"touch":{"effect":"write"}}}`)
	s.sh(`git init -q; printf '[user]\nname = A\n' >~/.gitconfig; touch .env; echo '{"publish":[8080]}' >.spawnguard.json
		spawnguard trust --yes; spawnguard allow --ro ../other; spawnguard setup save mine --env KEY=hunter2 --rw ../gone
		mkdir -p ~/.cache/spawnguard/projects/stale; ln -s /nonexistent ~/.cache/spawnguard/projects/stale/project`)
	before := s.sh("find ~ | sort")
	out := s.want(0, words("run --explain --with mine,no-dotenv --timeout 5s --stage ../try --report ../r.json touch made")).Stdout
	for _, want := range []string{
		`--ro ~/other +spawnguard allow`, `--publish 8080 +~/app/.spawnguard.json`, `--env KEY=\.\.\. +the set-up mine`, `--timeout 5s +the command line`,
		`--rw ~/gone .*passed over`, `hide ~/app/.env +a glob`, `write ~/app +the default`, `never write ~/app/.git/hooks `,
	} {
		if !regexp.MustCompile(`(?m)^` + strings.ReplaceAll(want, "~", regexp.QuoteMeta(s.home))).MatchString(out) {
			t.Errorf("no line %q in:\n%s", want, out)
		}
	}
	s.want(0, words("run --explain --rw .."), "never write ~/.mac-shell-mcp")
	s.want(0, words("run --explain --policy ../p.json touch made"), "the policy's roots")
	s.want(0, words("policy explain --policy ../p.json make"), "cache ")
	if after := s.sh("find ~ | sort"); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	s.sh("spawnguard run --policy ../p.json make --version; test -d ~/.cache/spawnguard/projects/app-*/write")
}

func TestAMissingProgramIsTheSameErrorUnderAPolicy(t *testing.T) {
	s := newShell(t, `{"allowedRoots":["app"],"commands":{"true":{}}}`)
	plain := s.want(125, words("run --allow-exec nosuch true"), "nosuch")
	s.want(125, words("run --policy ../p.json --allow-exec nosuch true"), plain.Stderr)
}
