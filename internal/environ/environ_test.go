package environ

import (
	"slices"
	"testing"
)

func TestTheLastEntryCounts(t *testing.T) {
	env := []string{"A=1", "AB=x=y", "EMPTY=full", "A=2", "EMPTY="}
	for name, want := range map[string]string{"A": "2", "AB": "x=y", "EMPTY": ""} {
		if value, set := Lookup(env, name); !set || value != want {
			t.Errorf("%s: %q, %v", name, value, set)
		}
	}
	if _, set := Lookup(env, "B"); set {
		t.Error("B is set")
	}
	if got := Compact(env); !slices.Equal(got, []string{"AB=x=y", "A=2", "EMPTY="}) {
		t.Errorf("%q", got)
	}
}
