package profiles

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"pgregory.net/rapid"
)

func hiddenBy(t testing.TB, g Grant) []string {
	t.Helper()
	spec, err := Resolve(g, Call{})
	if err != nil {
		t.Fatal(err)
	}
	for i, path := range spec.Hidden {
		spec.Hidden[i] = strings.TrimPrefix(path, hostpath.Home()+"/")
	}
	return spec.Hidden
}

func TestGlobs(t *testing.T) {
	home := newHome(t)
	create(t, home, "app/.env", "app/a/b/.env.local", "app/a/x.pem", "app/y.pem", "app/[id]/z.pem", "app/i", "app/**/.env", "data/.env", "unshared/.env", "unshared/target")
	symlink(t, "../unshared", home+"/app/link")
	symlink(t, "../unshared/target", home+"/app/.env.linked")
	symlink(t, "/", home+"/app/.env.root")
	symlink(t, "gone", home+"/app/.env.dangling")
	for line, want := range map[string]string{
		"--hide=**/.env*":             "app/**/.env app/.env app/.env.linked app/a/b/.env.local",
		"--hide=**/.env --ro=../data": "app/**/.env app/.env data/.env",
		"--hide=**/.env --named-only": "",
		"--hide=*.pem":                "app/y.pem",
		"--hide=*/*.pem":              "app/[id]/z.pem app/a/x.pem",
		"--hide=a/**/{x.pem,.env.*}":  "app/a/b/.env.local app/a/x.pem",
		"--hide=~/d?ta":               "data",
		"--hide=[id]":                 "app/[id]",
		`--hide=\[id\]`:               "app/[id]",
		"--hide=[id]/*.pem":           "app/[id]/z.pem",
		"--hide=[ij]":                 "app/i",
		"--hide=*.none --hide=gone/*": "",
	} {
		equal(t, line, strings.Join(hiddenBy(t, fromFlagWords(t, strings.Fields(line)...)), " "), want)
	}
}

func TestAPlantedNameDoesNotDisarmAGlob(t *testing.T) {
	home := newHome(t)
	create(t, home, "app/a.pem")
	read := func() (Grant, error) { return ParseGrant("saved", []byte(`{"hidden":["*.pem"]}`), home+"/app") }
	before, _ := read()
	create(t, home, "app/*.pem")
	equal(t, "read before", hiddenBy(t, before), []string{"app/*.pem", "app/a.pem"})
	_, err := read()
	wantError(t, err, "does not hide "+home+"/app/a.pem")
}

func TestGlobsHaveLimits(t *testing.T) {
	home := newHome(t)
	for i := range maxMatches + 1 {
		create(t, home, fmt.Sprint("app/", i, ".key"))
	}
	_, err := Resolve(fromFlagWords(t, "--hide=*.key"), Call{})
	wantError(t, err, "limit of 1000 paths")
	_, err = ParseGrant("saved", []byte(`{"hidden":["[a"]}`), home)
	wantError(t, err, "neither a path that exists nor a valid glob")
}

// The search prunes and merges; the library's own matcher is the reference.
func TestSearchAgreesWithMatchingEachPath(t *testing.T) {
	home := newHome(t)
	var files []string
	for _, dir := range []string{"", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/"} {
		files = append(files, dir+"x.k", dir+"y.k", dir+".z")
	}
	create(t, home+"/app", files...)
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	rapid.Check(t, func(r *rapid.T) {
		steps := rapid.SliceOfN(rapid.SampledFrom([]string{"**", "*", "a", "b", "[ab]"}), 0, 4).Draw(r, "directories")
		glob := strings.Join(append(steps, rapid.SampledFrom([]string{"*.k", "x.?", "{.z,y.k}"}).Draw(r, "file")), "/")
		var want []string
		for _, file := range slices.Sorted(slices.Values(files)) {
			if doublestar.MatchUnvalidated(glob, file) {
				want = append(want, home+"/app/"+file)
			}
		}
		if got, _ := search([]string{home + "/app/" + glob}, nil); !slices.Equal(got, want) {
			r.Fatalf("%s: got %q, want %q", glob, got, want)
		}
	})
}
