package profiles

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/seccomp"
	"github.com/spf13/pflag"
	"pgregory.net/rapid"
)

func fromFlagWords(t rapid.TB, words ...string) Grant {
	var flags GrantFlags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Add(set)
	err := set.Parse(words)
	g, readErr := flags.Read()
	if err = cmp.Or(err, readErr); err != nil {
		t.Fatalf("%q: %v", words, err)
	}
	return g
}

// A sample is one value of a field, spelled by hand for a flag and for a file.
type sample struct{ flag, file string }

// samples has values for each row of the table. Paths start at ~/app.
func samples(home string) map[string][]sample {
	texts := func(values ...string) (samples []sample) {
		for _, value := range values {
			samples = append(samples, sample{value, strconv.Quote(value)})
		}
		return samples
	}
	paths := []sample{{"../a", `"~/a"`}, {home + "/b c", `"~/b c/"`}, {"../a/d", strconv.Quote(home + "/a/d")}}
	return map[string][]sample{
		"with": texts("no-dotenv"), "named-only": {{"true", "true"}}, "cache": texts("one", "two"),
		"home": texts("one", "two"), "home-per-project": {{"true", "true"}}, "home-keeps": paths, "home-login": texts(".a/b", ".c.json#/d"),
		"credential": texts("HOME=example.com", "PATH=localhost:1"), "ask": {{"true", "true"}}, "nested": {{"true", "true"}}, "journal": {{"true", "true"}},
		"ro": paths, "rw": paths, "socket": paths, "device": texts("/dev/null", "/dev/zero"), "hide": append(texts("**/*.key", home+"/a/*"), paths...),
		"net": texts("none"), "allow-host": texts("example.com", "*.example.org:8080"), "publish": {{"80", "80"}, {"65535", "65535"}},
		"env": texts("A=1", "A=é,=2", "TMPDIR", "UNSET"), "env-all": {{"true", "true"}},
		"user": {{"7", "7"}, {"7:8", `"7:8"`}}, "allow-exec": texts("ls", "/bin/sh"),
		"seccomp-profile": {{"../filter.json", `"~/filter.json"`}}, "require": texts("seccomp", "cgroup"),
		"profile": texts(Strict, Permissive, None), "timeout": {{"1.5s", "1500"}, {"600", "600000"}}, "fds": {{"9", "9"}, {"5000", "5000"}},
		"memory": {{"1G", `"1024m"`}, {"1000", "1000"}}, "cpus": {{"0.25", "0.25"}, {"3", "3"}}, "pids": {{"5", "5"}},
	}
}

func TestEverySpellingResolvesToTheSameSpec(t *testing.T) {
	home := newHome(t)
	create(t, home, "a/d/", "a/x.key", "app/y.key", "app/.env", "filter.json {}")
	if err := os.Mkdir(home+"/b c", 0o700); err != nil {
		t.Fatal(err)
	}
	filters.Store("{}", seccomp.Filter("compiled"))
	t.Cleanup(filters.Clear)
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")

	rapid.Check(t, func(r *rapid.T) {
		// A policy has limits and a list of programs unless it says otherwise, so all say.
		var words, members, limits []string
		for _, f := range fields() {
			least, most := 0, 1
			if f.begin != nil {
				most = 3
			}
			if f.flag == "profile" || f.flag == "home" || f.flag == "allow-exec" {
				least = 1
			}
			var values []string
			for _, s := range rapid.SliceOfNDistinct(rapid.SampledFrom(samples(home)[f.flag]), least, most, rapid.ID).Draw(r, f.flag) {
				words, values = append(words, "--"+f.flag+"="+s.flag), append(values, s.file)
			}
			value := strings.Join(values, ",")
			if f.begin != nil {
				value = "[" + value + "]"
			}
			if key, nested := strings.CutPrefix(f.key, "limits."); nested && values != nil {
				limits = append(limits, `"`+key+`":`+value)
			} else if values != nil {
				members = append(members, `"`+key+`":`+value)
			}
		}
		body := strings.Join(append(members, `"limits":{`+strings.Join(limits, ",")+"}"), ",")
		flags := fromFlagWords(r, words...)
		create(t, home, ".config/spawnguard/setups/written.json {"+body+"}")
		if _, err := SaveSetup("saved", flags); err != nil {
			r.Fatal(err)
		}
		resolve := func(g Grant) nsjail.Spec {
			spec, err := Resolve(g, Call{Program: "true"})
			if err != nil {
				r.Fatal(err)
			}
			// A filter that a file names is protected, as that file is.
			spec.Provision, spec.Accompany, spec.Protected = nil, nil, slices.DeleteFunc(spec.Protected, func(path string) bool { return path == g.SeccompProfile || path == flags.SeccompProfile })
			return spec
		}
		underPolicy := func(keys string, beside Grant) nsjail.Spec {
			create(t, home, `p.json {"allowedRoots":["~/app"],`+keys+"}")
			policy := load(t, Options{File: home + "/p.json", Grant: beside})
			command, _ := policy.Command("true")
			return resolve(policy.Grant(command))
		}
		same := func(what string, got, want nsjail.Spec) {
			if a, b := fmt.Sprintf("%+v", plainSpec(got)), fmt.Sprintf("%+v", plainSpec(want)); a != b {
				r.Fatalf("%s:\n got %s\nwant %s", what, a, b)
			}
		}
		same("a written set-up", resolve(fromFlagWords(r, "--with=written")), resolve(flags))
		same("a saved set-up", resolve(fromFlagWords(r, "--with=saved")), resolve(flags))

		const bare = `"commands":{"true":{}}`
		want := underPolicy(`"profile":"none",`+bare, flags)
		same("a policy's keys", underPolicy(body+","+bare, Grant{}), want)
		same("a command's keys", underPolicy(`"commands":{"true":{`+body+"}}", Grant{}), want)
		same("a policy's set-up", underPolicy(`"with":["saved"],`+bare, Grant{}), want)
		same("a command's set-up", underPolicy(`"commands":{"true":{"with":["written"]}}`, Grant{}), want)
		same("a set-up beside a policy", underPolicy(bare, fromFlagWords(r, "--with=written")), want)
	})
}

// plainSpec prints alike for Specs that mean the same.
func plainSpec(spec nsjail.Spec) string {
	user := fmt.Sprint(spec.User)
	spec.User = nil
	for _, paths := range []*[]string{&spec.ReadOnly, &spec.Writable, &spec.Hidden, &spec.Sockets, &spec.Devices} {
		*paths = slices.Compact(slices.Sorted(slices.Values(*paths)))
	}
	return fmt.Sprintf("%+v %s", spec, user)
}

func TestEveryFieldOfAGrantHasARow(t *testing.T) {
	home := newHome(t)
	create(t, home, "a/", "filter.json")
	var words []string
	for _, f := range fields() {
		words = append(words, "--"+f.flag+"="+samples(home)[f.flag][0].flag)
	}
	g := Merge(fromFlagWords(t, append(words, "--hide=../a")...), Grant{})
	g.AnyProgram = true // it is a value of mayRun
	for field, value := range reflect.ValueOf(g).Fields() {
		if field.IsExported() && value.IsZero() {
			t.Errorf("no row sets and merges %s", field.Name)
		}
	}
}

func TestMerge(t *testing.T) {
	newHome(t)
	for line, want := range map[string]string{
		"--env=A --timeout=1s | --env=B --timeout=9s": "--env A --env B --timeout 9s",
		"--env=A=1 --env=A=2 | --env=A=1":             "--env A=2 --env A=1",
		"--allow-host=a | --net=none":                 "--net none",
		"--allow-host=a --publish=1 | --net=host":     "--net host",
		"--net=host | --allow-host=a":                 "--net none --allow-host a",
		"--profile=strict | --profile=none":           "--profile none",
		"--allow-exec=ls | --allow-exec=cat":          "--allow-exec ls --allow-exec cat",
	} {
		first, second, _ := strings.Cut(line, "|")
		var got []string
		for _, entry := range Entries(Merge(fromFlagWords(t, strings.Fields(first)...), fromFlagWords(t, strings.Fields(second)...))) {
			got = append(got, entry.Flag, entry.Value)
		}
		equal(t, line, strings.Join(got, " "), want)
	}
}

func FuzzParseGrant(f *testing.F) {
	f.Add(`{"with":["a"],"hidden":["**/x","[",],"user":"1:2","mayRun":"any","limits":{"memory":"1G","cpus":0.5,"timeoutMs":1}}`)
	f.Add("\ufeff// note\r\n{\"env\":[\"A=b\"],\"publish\":[1],\"hidden\":[\"a*\"]}")
	f.Fuzz(func(t *testing.T, text string) {
		g, err := ParseGrant("x", []byte(text), "/nonexistent")
		if err != nil {
			return
		}
		saved := FormatGrant(g)
		again, err := ParseGrant("x", saved, "/nonexistent")
		if err != nil || !bytes.Equal(FormatGrant(again), saved) {
			t.Fatalf("%s reads back as %s, %v", saved, FormatGrant(again), err)
		}
	})
}
