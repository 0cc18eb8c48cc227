package policy

import (
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// peek reads what only a grant shares, from anywhere.
func (s *shell) peek(status int, flags string, texts ...string) {
	s.Helper()
	s.want(status, words("run "+flags+" cat "+s.home+"/other/file"), texts...)
}

func TestAllowRemembersForTheProject(t *testing.T) {
	s := newShell(t, `{"allowedRoots":["app"],"commands":{"cat":{}}}`)
	s.sh("git init -q; mkdir -p src/deep ../second")
	before := s.sh("find . | sort")
	s.peek(1, "")
	s.in("app/src").want(0, words("allow --ro ../../other --env KEY=hunter2"), "remembered for ~/app\n")
	s.want(0, words("allow --allow-host example.com"))
	if s.sh("find . | sort") != before {
		t.Error("the workspace changed")
	}
	s.in("app/src/deep").peek(0, "", "outside")
	s.in("second").peek(0, "--chdir ../app", "outside")
	s.in("second").peek(1, "")
	s.peek(1, "--no-saved")
	s.peek(1, "--named-only")
	s.peek(126, "--policy ../p.json")
	s.want(0, words("allow --list"), "--ro ~/other\n--allow-host example.com\n--env KEY=...\n")
	s.want(125, words("allow --forget --env OTHER"), "not remembered")
	s.want(0, words("allow --forget --ro ../other --env KEY"))
	s.peek(1, "")
	s.want(0, words("allow --list"), "example.com")
	s.want(0, words("allow --forget"))
	s.want(0, words("allow --list"), "nothing is remembered")
	s.in("").want(125, words("allow --env A"), "is no project")
	s.want(125, words("allow --with nosuch"), "no set-up")
}

func TestAllowsAtOnceLoseNothing(t *testing.T) {
	s := newShell(t, "")
	s.sh(`for i in $(seq 20); do spawnguard allow --publish $i & done; wait; test $(spawnguard allow --list | wc -l) = 20`)
}

func TestAProjectsFileNeedsTrust(t *testing.T) {
	s := newShell(t, "")
	s.sh(`echo '{"readOnly":["../other"],"hidden":["file"],"env":["A=\u001b[2J"]}' >.spawnguard.json`)
	s.peek(1, "", "~/app/.spawnguard.json is not trusted", "spawnguard trust")
	s.want(0, words("run cat file"), "inside")
	s.want(1, words("trust"), "--ro ~/other", `A=\x1b[2J`, "--yes")
	s.peek(1, "")
	s.want(0, words("trust --yes"), "--ro ~/other")
	s.peek(0, "", "outside")
	s.peek(1, "--no-saved")

	s.want(1, words("run rm .spawnguard.json"))

	// What ends the trust, such as a pull, must uncover nothing.
	for _, change := range []string{"echo >>.spawnguard.json", "rm .spawnguard.json", "mkfifo .spawnguard.json"} {
		s.sh(change)
		s.peek(1, "")
		s.want(1, words("run cat file"), "hidden")
	}
	s.want(0, words("run true"), "has changed since you trusted it")
	s.want(0, words("trust --forget"))
	s.want(0, words("run cat file"), "inside")
}

func TestTrustAsksOnTheTerminal(t *testing.T) {
	s := newShell(t, "")
	testbed.Tool(t, "script")
	s.sh(`echo '{"readOnly":["../other"]}' >.spawnguard.json; echo n | script -qc 'spawnguard trust' /dev/null`)
	s.peek(1, "")
	s.sh(`echo y | script -qec 'spawnguard trust' /dev/null`)
	s.peek(0, "")
}

func TestNoConfinedCommandCanSave(t *testing.T) {
	const plant = `mkdir -p ~/.config/spawnguard/setups && echo {} >~/.config/spawnguard/setups/x.json`
	for name, c := range map[string]struct{ before, attack string }{
		"no configuration yet": {"", plant},
		"some configuration":   {"spawnguard setup save y --env A", plant},
		"moved aside":          {"spawnguard setup save y --env A", "mv ~/.config ~/old && " + plant},
		"a link in its place":  {"", "mkdir -p ~/mine && ln -sT ~/mine ~/.config && " + plant},
		"a linked directory":   {"mkdir ~/app/dot; ln -s app/dot ~/.config", plant},
		"a linked set-up":      {"mkdir -p ~/.config/spawnguard/setups; touch x; ln -s ~/app/x ~/.config/spawnguard/setups/x.json", "echo {} >x"},
		"setup save":           {"", "spawnguard setup save x --rw /usr"},
		"allow":                {"", "spawnguard allow --rw /usr"},
		"trust":                {"echo {} >.spawnguard.json", "spawnguard trust --yes"},
		"another server's":     {"", "mkdir -p ~/.mac-shell-mcp && echo {} >~/.mac-shell-mcp/config.json"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t, `{"allowedRoots":["app"],"writable":["~"],"commands":{"sh":{"effect":"write","mayRun":"any"}}}`)
			s.sh(c.before + "\n")
			const stored = "find -L ~/.config ~/.mac-shell-mcp -type f -exec cksum {} + 2>/dev/null || true"
			before := s.sh(stored)
			for _, flags := range []string{"", "--rw ~", "--rw ~ --named-only", "--policy ../p.json"} {
				s.sh("spawnguard run " + flags + " sh -c 'echo ran; " + c.attack + "' | grep ran")
				if after := s.sh(stored); after != before {
					t.Fatalf("run %s stored %s", flags, after)
				}
			}
			if s.sh(c.attack); s.sh(stored) == before {
				t.Error("it stores nothing unconfined either")
			}
		})
	}
}

func TestSavingInASandboxFailsAloud(t *testing.T) {
	s := newShell(t, "")
	s.want(125, []string{"run", testbed.Program("spawnguard"), "allow", "--env", "A"}, "run this outside the sandbox")
}

func TestRearrangingWinsNoOtherProjectsGrants(t *testing.T) {
	for name, c := range map[string]struct{ mine, before, attack, flags string }{
		"a link to its repository":  {"mine", "", "ln -s ~/app/.git .git", ""},
		"posing as its work tree":   {"mine", "", "echo gitdir: ~/app/.git >.git", ""},
		"a copy of its file":        {"mine", "", `echo '{"readOnly":["../other"]}' >.spawnguard.json`, ""},
		"a link for --chdir":        {"mine", "git init -q; mkdir sub", "rmdir sub; ln -s ../app sub", "--ro ../app --chdir sub"},
		"dropping its own manifest": {"app/vendor/mine", "touch package.json", "rm package.json", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t, "")
			s.sh(`mkdir -p ~/` + c.mine + `; echo '{"readOnly":["../other"]}' >.spawnguard.json; spawnguard trust --yes; spawnguard allow --ro ../other`)
			s.peek(0, "")
			mine := s.in(c.mine)
			mine.sh(c.before + "\n")
			mine.want(0, []string{"run", "--no-saved", "sh", "-c", c.attack})
			if got := testbed.Run(t, mine.command(words("run "+c.flags+" cat "+s.home+"/other/file")...)); got.Stdout != "" {
				t.Errorf("%+v", got)
			}
		})
	}
}

func TestADirectoryMovedToAProjectsPlaceGetsNothing(t *testing.T) {
	s := newShell(t, "")
	s.sh("mkdir -p ~/src/rich ~/src/poor; spawnguard allow --chdir ~/src/rich --ro ~/other")
	s.in("src/rich").peek(0, "")
	s.in("src").want(0, []string{"run", "sh", "-c", "mv rich old && mv poor rich"})
	s.in("src/rich").peek(1, "", "another directory of that name")
	s.in("src/rich").want(0, words("allow --env A"), "dropped", "--ro ~/other")
	s.in("src/rich").peek(1, "")
}

func TestANewProjectInsideShedsNoRestriction(t *testing.T) {
	for _, marker := range []string{"touch sub/.spawnguard.json", "git init -q sub"} {
		t.Run(marker, func(t *testing.T) {
			s := newShell(t, "")
			s.sh(`git init -q; mkdir -p sub/docs; echo secret | tee sub/.env sub/key; spawnguard allow --with no-dotenv --ro sub/docs --fds 77
				mkdir ~/.config/spawnguard/setups; echo '{"hidden":["sub/key"]}' >~/.config/spawnguard/setups/key.json; ` + marker)
			sub := s.in("app/sub")
			sub.want(1, words("run cat .env"), "hidden")
			sub.want(1, words("run --with key cat key"), "hidden")
			sub.want(1, words("run touch docs/x"))
			sub.want(0, []string{"run", "sh", "-c", "ulimit -n"}, "77")
			sub.want(0, []string{"run", "--no-saved", "sh", "-c", "cat .env key && touch docs/x"}, "secret\nsecret")
		})
	}
}

func TestASavedPathCannotBeSteered(t *testing.T) {
	for name, c := range map[string]struct{ save, plant, dir, run string }{
		"in a repository":       {"git init -q; spawnguard allow --ro out", "ln -s ../other out", "app", "cat out/file"},
		"outside any":           {"mkdir sub; spawnguard allow --rw out", "ln -s ../other out", "app/sub", "cat ../../other/file"},
		"from another project":  {"spawnguard setup save out --ro out", "ln -s ../other out", "second", "--with out cat ../other/file"},
		"in a shared directory": {"mkdir ~/shared; spawnguard allow --chdir ~/second --ro ~/shared/out", "--rw ../shared ln -s ../other ../shared/out", "second", "cat ../other/file"},
		"into a hidden one":     {"git init -q; cp -r ~/other keys; mv keys/file keys/k; mkdir keys/p; spawnguard allow --hide keys --ro out", "ln -s keys/p out", "app", "ls keys/p"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t, "")
			s.sh("mkdir ~/second; " + c.save + "; spawnguard run " + c.plant)
			s.in(c.dir).want(125, words("run "+c.run), "could have planted")
		})
	}
	s := newShell(t, "")
	s.sh("ln -s other ~/link; spawnguard allow --ro ~/link")
	s.peek(0, "", "outside")
}

func TestWhatNoRunCouldUseIsNotSaved(t *testing.T) {
	s := newShell(t, "")
	s.sh("ln -s ../other link")
	for flags, cause := range map[string]string{
		"--allow-host a:b:c": "a:b:c", "--socket file": "socket", "--ro link": "could have planted", "--seccomp-profile nosuch": "does not exist", "--allow-exec gti": "not found",
	} {
		s.want(125, words("allow "+flags), cause)
		s.want(125, words("setup save x "+flags), cause)
	}
	s.want(0, words("allow --list"), "nothing is remembered")
}

func TestAProjectsPathIsNoGlob(t *testing.T) {
	s := newShell(t, "")
	s.sh("mkdir ~/'w[1'; cd ~/'w[1'; spawnguard allow --hide later --hide '*.key'; touch later a.key open")
	s.in("w[1").want(1, words("run cat later"), "hidden")
	s.in("w[1").want(1, words("run cat a.key"), "hidden")
	s.in("w[1").want(0, words("run cat open"))
}

func TestLearningWritesNoSavedValue(t *testing.T) {
	s := newShell(t, "")
	s.sh("spawnguard allow --env KEY=hunter2")
	s.want(125, words("run --learn p.json true"), "--env KEY=...", "--no-saved")
	s.want(0, words("run --no-saved --learn p.json true"))
}
