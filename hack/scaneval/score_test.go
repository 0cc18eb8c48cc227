package main

import (
	"slices"
	"testing"
)

func TestScore(t *testing.T) {
	npm := func(name, version string) release { return release{"npm", name, version} }
	c := corpus{
		servers: []release{npm("quiet", "1"), npm("noisy", "1"), npm("flawed", "1"), {"go", "unread", "1"}},
		isFlaw:  map[line]bool{{"noisy@1", "a.js:1"}: false, {"flawed@1", "a.js:1"}: true, {"flawed@1", "a.js:2"}: true},
		advisories: []advisory{
			{"found", command, []string{"a.js:1"}, npm("old", "1"), npm("old", "2")},
			{"elsewhere", command, []string{"a.js:9"}, npm("old", "1"), npm("old", "2")},
			{"another kind", path, []string{"a.js:1"}, npm("old", "1"), release{}},
		},
	}
	first := alarm{command, "a.js:1"}
	s := c.score(map[release][]alarm{
		npm("quiet", "1"): {{path, "a.js:1"}}, npm("noisy", "1"): {first, {command, "b.js:1"}}, npm("flawed", "1"): {first},
		npm("old", "1"): {first}, npm("old", "2"): nil,
	})
	if got, want := s.row("x"), "| x | 1 of 2 | 1 of 3 | 1 of 2 | 1 of 3 | 1 of 1 |\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	if !slices.Equal(s.unlabelled, []line{{"noisy@1", "b.js:1"}}) {
		t.Errorf("unlabelled: %v", s.unlabelled)
	}
}

func TestNoPackageIsInBothSets(t *testing.T) {
	sets := map[string]string{}
	for _, set := range []string{"tuning", "held-out"} {
		c, err := readCorpus(set)
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range c.releases() {
			if other, seen := sets[r.name]; seen && other != set {
				t.Errorf("%s is in both", r.name)
			}
			sets[r.name] = set
		}
	}
}
