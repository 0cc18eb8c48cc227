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
		"setup save":           {"", "spawnguard setup save x --rw /"},
		"allow":                {"", "spawnguard allow --rw /"},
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

func TestANewProjectInsideUncoversNothing(t *testing.T) {
	s := newShell(t, "")
	s.sh("git init -q; mkdir sub; echo secret >sub/.env; spawnguard allow --with no-dotenv; spawnguard run touch sub/.spawnguard.json")
	s.in("app/sub").want(1, words("run cat .env"), "hidden")
	s.in("app/sub").want(0, words("run --no-saved cat .env"), "secret")
}

func TestASavedPathCannotBeSteered(t *testing.T) {
	s := newShell(t, "")
	s.sh("git init -q; mkdir ../second; spawnguard allow --ro out; spawnguard setup save out --ro out; spawnguard run ln -s ../other out")
	s.want(125, words("run cat out/file"), "could have planted")
	s.in("second").want(125, words("run --with out cat ../app/out/file"), "could have planted")
}
