package gitdata

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func sh(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.com"}
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return string(out)
}

const awkwardConfig = "\ufeff[Core]\r\n\tHooksPath = tools/git ; why\r\n\tbare\r\n[a.B] c = \"x #y\" z\\\r\n w\n[remote \"X\\\"y\"] url=\\\\ # \\\nfetch = \n[a.b \"\"]c=d\n[a.b \"c.\"]d=e\n"

func TestConfigReadsAsGitReadsIt(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/config", []byte(awkwardConfig), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, whole := ParseConfig(awkwardConfig)
	got := ""
	for _, s := range settings {
		got += s.Key() + "=" + s.Value + "\n"
	}
	if want := strings.Replace(sh(t, dir, "git config -f config -l"), "bare", "bare=true", 1); got != want || !whole {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	for _, text := range []string{"[core \"fsmonitor\x00\"]\nx=y", "[a]\nb=\"", "[a]\nb.c=d", "[a"} {
		if _, whole := ParseConfig(text); whole {
			t.Errorf("%q passes for whole", text)
		}
	}
}

func TestMergeKeepsTheRestOfTheText(t *testing.T) {
	base, _ := ParseConfig("[a]\nx=1\ny=1\nz=1")
	theirs, _ := ParseConfig("[a]\nx=2\nrefused=1\nz=1")
	got := MergeConfig("# mine\n[a]\n\tx=1\n\ty=1\n\tz=3", base, theirs, func(_, added []Setting) bool { return len(added) == 0 || added[0].Name == "x" })
	if want := "# mine\n[a]\n\tz=3\n[a]\n\tx = \"2\"\n"; got != want {
		t.Errorf("%q", got)
	}
}

// What is written out reads back as the same settings, and so as no others.
func FuzzConfig(f *testing.F) {
	f.Add(awkwardConfig, "[user \"a\\\"]\"]name=\"x\\n[alias]\"")
	f.Add("[a]b=c\\", "[d]e=f")
	f.Fuzz(func(t *testing.T, ours, other string) {
		base, whole := ParseConfig(ours)
		theirs, _ := ParseConfig(other)
		got, _ := ParseConfig(MergeConfig(ours, base, theirs, func(_, _ []Setting) bool { return true }))
		if whole && fmt.Sprint(byKey(got)) != fmt.Sprint(byKey(theirs)) {
			t.Errorf("%q, want %q", got, theirs)
		}
	})
}

const sampleTree = `mkdir -p d/e; for n in $(seq 200); do echo $n >d/e/f$n; done; ln -s x link; git add .
	git update-index --add --cacheinfo 160000,$(git hash-object d/e/f1),sub
	git update-index --add --cacheinfo 100755,$(git hash-object d/e/f1),long/$(printf %05000d 0)
	git update-index --skip-worktree d/e/f7;`

func TestIndexReadsAsGitReadsIt(t *testing.T) {
	for format, idSize := range map[string]int{"sha1": sha1.Size, "sha256": sha256.Size} {
		for _, step := range []string{"", "git update-index --index-version 4",
			"git config splitIndex.maxPercentChange 100; git update-index --split-index; git rm -qf d/e/f1??; echo >d/e/f2; echo >new; git add new d/e/f2"} {
			dir := t.TempDir()
			want := slices.Sorted(strings.Lines(sh(t, dir, "git init -q --object-format="+format+";"+sampleTree+step+"\ngit ls-files -st")))
			read := func(name string) []byte {
				data, _ := os.ReadFile(dir + "/.git/" + name)
				return data
			}
			var got []string
			err := ReadIndex(read("index"), idSize, read, func(e *Entry) {
				got = append(got, fmt.Sprintf("%s %o %x %d\t%s\n", map[bool]string{true: "S", false: "H"}[e.SkipWorktree], e.Mode, e.ID, e.Stage, e.Name))
			})
			if slices.Sort(got); err != nil || !slices.Equal(got, want) {
				t.Errorf("%s, %s: %v, %d entries for %d", format, step, err, len(got), len(want))
			}
		}
	}
}

func FuzzIndex(f *testing.F) {
	for _, option := range []string{"--index-version 2", "--index-version 4", "--split-index"} {
		f.Add([]byte(sh(f, f.TempDir(), "git init -q; touch a ab; git add .; git update-index "+option+"; cat .git/index")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		findInTree(data, "a", sha1.Size)
		_ = ReadIndex(data, sha1.Size, func(string) []byte { return data }, func(e *Entry) {
			if len(e.ID) != sha1.Size || slices.Contains(e.Name, 0) {
				t.Errorf("%+v", e)
			}
		})
	})
}

func TestForgedObjectIsRefused(t *testing.T) {
	dir := t.TempDir()
	ids := strings.Fields(sh(t, dir, `git init -q; mkdir d; echo good >d/f; git add .; git commit -qm a; echo evil >d/f; git commit -qam b
		git rev-parse @^ @^:d/f @^:d @:d`))
	lookup := func() (Version, error) {
		objects, err := OpenObjects(dir+"/.git/objects", sha1.Size)
		if err != nil {
			t.Fatal(err)
		}
		defer objects.Close()
		tree, _, _ := objects.Commit(ids[0])
		return objects.Lookup(tree, "d/f")
	}
	if got, err := lookup(); got != (Version{ModeFile, ids[1]}) {
		t.Errorf("%v, %v", got, err)
	}
	if got := sh(t, dir+"/.git/objects", "cp -f "+ids[3][:2]+"/"+ids[3][2:]+" "+ids[2][:2]+"/"+ids[2][2:]+"; git show @^:d/f"); got != "evil\n" {
		t.Errorf("git itself is not fooled: %q", got)
	}
	if got, err := lookup(); err == nil {
		t.Errorf("believed %v", got)
	}
}
