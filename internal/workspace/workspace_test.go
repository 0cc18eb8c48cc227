package workspace

import (
	"os"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// largeScope is large enough to be cached, and old enough for its stamps to count.
func largeScope(t *testing.T) (*Scope, func(name, text string)) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	root := t.TempDir()
	write := func(name, text string) {
		if err := put(root+"/"+name, content{0o100644, text}); err != nil {
			t.Fatal(err)
		}
	}
	for i := range cachedRecords {
		write("src/"+strconv.Itoa(i)+"/file", "")
	}
	write(".git/HEAD", "ref: refs/heads/main\n")
	write(".git/config", "[core]\nfsmonitor = src/3/watch\n")
	write("tools/hook", "")
	time.Sleep(2 * time.Duration(clockTick))
	return &Scope{Access: map[string]bool{root: true}, Roots: []string{root}, Home: t.TempDir(), UID: uint32(os.Geteuid())}, write
}

func TestACachedSurveyIsTheSameAsANewOne(t *testing.T) {
	for name, c := range map[string]struct{ file, text, variable, guarded string }{
		"nothing":           {guarded: ".git/config"},
		"a new name":        {file: "src/7/.envrc", guarded: "src/7/.envrc"},
		"an absent program": {file: "src/3/watch", guarded: "src/3/watch"},
		"a setting":         {file: ".git/config", text: "[core]\nhooksPath = tools\n", guarded: "tools"},
		"a variable":        {variable: "GIT_EDITOR", text: "tools/hook", guarded: "tools/hook"},
	} {
		t.Run(name, func(t *testing.T) {
			scope, write := largeScope(t)
			Take(scope).save()
			if c.file != "" {
				write(c.file, c.text)
			} else if c.variable != "" {
				t.Setenv(c.variable, c.text)
			}
			cached, fresh := Take(scope), take(scope, newReader(nil), nil)
			if isShort := cached.items == nil; !cached.Known || isShort != (name == "nothing") {
				t.Errorf("known %v, cut short %v", cached.Known, isShort)
			}
			if !reflect.DeepEqual(cached.Outcome, fresh.Outcome) || !reflect.DeepEqual(cached.whole().Outcome, fresh.Outcome) {
				t.Errorf("%+v, want %+v", cached.Outcome, fresh.Outcome)
			}
			if !slices.ContainsFunc(cached.Guards, func(g Guard) bool { return g.Path == scope.Roots[0]+"/"+c.guarded }) {
				t.Errorf("%s is not among %+v", c.guarded, cached.Guards)
			}
		})
	}
}

func TestARunFromTheCacheMeetsTheGate(t *testing.T) {
	scope, write := largeScope(t)
	Take(scope).save()
	run := newRun(Take(scope), false, -1)
	write("src/3/watch", "planted")
	if findings := run.Finish(false); len(findings) != 1 || findings[0].Held == "" {
		t.Errorf("%+v", findings)
	}
	if _, err := os.Lstat(scope.Roots[0] + "/src/3/watch"); err == nil {
		t.Error("it is still there")
	}
}

func FuzzCache(f *testing.F) {
	f.Add((&cache{records: []record{{name: "/a", how: "text", value: "\xff", recent: true}}, outcome: Outcome{Guards: []Guard{{Path: "/a", Slots: []string{"b"}}}}}).encode())
	f.Add((&cache{records: []record{{name: ""}}}).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if slices.ContainsFunc(decodeCache(data).records, func(r record) bool { return !path.IsAbs(r.name) }) {
			t.Error("a record has no absolute path")
		}
		if c := decodeCache(data); !reflect.DeepEqual(decodeCache(c.encode()), c) {
			t.Errorf("%+v changes when it is written and read", c)
		}
	})
}

func TestProgramsOfACommandLine(t *testing.T) {
	for line, want := range map[string][]string{
		"vim":                            nil,
		"tools/watch":                    {"tools/watch"},
		"!env A=1 python3 -u check.py":   {"check.py"},
		`sh -c 'cd x && "./a b" | less'`: {"./a b"},
		"$HOME/bin/x; $(pwd)/y":          {"/home/me/bin/x", "./y"},
	} {
		if got := programsOf(line, "/home/me"); !slices.Equal(got, want) {
			t.Errorf("%s: %q, want %q", line, got, want)
		}
	}
}

func FuzzCommandLine(f *testing.F) {
	f.Add(`sh -c 'a/b "c d"' && \'`)
	f.Fuzz(func(t *testing.T, line string) {
		if slices.Contains(programsOf(line, "/home/me"), "") {
			t.Error("a program has no name")
		}
		// Quoted, any text is one word.
		quoted := "'" + strings.ReplaceAll(line, "'", `'\''`) + "'"
		if got := simpleCommands(quoted); line != "" && !reflect.DeepEqual(got, [][]string{{line}}) {
			t.Errorf("%s: %q", quoted, got)
		}
	})
}

func FuzzTodo(f *testing.F) {
	f.Add("pick 1\nexec make\n", "pick 1\n x evil\nexec make\n")
	f.Fuzz(func(t *testing.T, base, theirs string) {
		for line := range strings.SplitSeq(admitTodo(base, theirs), "\n") {
			if words := strings.Fields(line); len(words) > 0 && (words[0] == "x" || words[0] == "exec") && !strings.Contains(base, line) {
				t.Errorf("%q was let in", line)
			}
		}
	})
}
