package profiles

import (
	"os"
	"strings"
	"testing"
)

func TestAUsersPolicy(t *testing.T) {
	home := newHome(t)
	create(t, home, "shared/", "people/", "team/")
	policy, err := parseFile(home+"/p.json", []byte(`{
		"allowedRoots": ["shared", "people/{user}/src"], "commands": {"ls": {}, "git log": {}},
		"users": {"_note": "text", "ann": {"maxConcurrent": 9, "deniedCommands": ["git"]}, "*": {"maxConcurrent": 1, "maxJobs": 2}},
		"groups": {
			"first": {"commands": {"make": {}}, "maxCallsPerMinute": 5, "members": ["ann"]},
			"second": {"allowedRoots": ["team"], "commands": {"make": {"effect": "write"}}, "maxCallsPerMinute": 7},
		},
	}`), File)
	if err != nil {
		t.Fatal(err)
	}
	ann, other := policy.ForUser("ann", []string{"second"}), policy.ForUser("..", nil)
	equal(t, "roots with no user", policy.Roots, []string{home + "/shared"})
	equal(t, "ann's roots", ann.Roots, []string{home + "/team", home + "/people/ann/src", home + "/shared"})
	equal(t, "ann's commands", ann.CommandNames(), []string{"ls", "make"})
	equal(t, "the later group's rule", ann.Commands["make"].Effect, Write)
	equal(t, "ann's quota", ann.Quota(), Quota{9, 7, 2})
	equal(t, "another's root", other.Roots[0], home+"/people/%2E./src")
	equal(t, "another's commands", other.CommandNames(), []string{"git log", "ls"})
	equal(t, "another's quota", other.Quota(), Quota{1, 0, 2})

	if err := os.Symlink(home+"/team", home+"/people/ann"); err != nil {
		t.Fatal(err)
	}
	wantError(t, ann.MakeRoots(), "symlink")
	equal(t, "making another's", other.MakeRoots(), nil)
}

func TestFaultsInSections(t *testing.T) {
	home := newHome(t)
	create(t, home, "people/")
	for text, want := range map[string]string{
		`{"allowedRoots": ["/{user}"]}`: "not the system's", `{"allowedRoots": ["/etc/{user}"]}`: "not the system's", `{"allowedRoots": ["missing/{user}"]}`: "existing directory",
		`{"users": {"a": {"members": []}}}`: `unknown key "members" in user "a"`, `{"groups": {"a": {}, "a": {}}}`: "twice", `{"users": []}`: "must be an object",
		`{"groups": {"a": {"maxJobs": 0}}}`: "whole number",
	} {
		_, err := parseFile(home+"/p.json", []byte(text), File)
		wantError(t, err, want)
	}
	for text, want := range map[string]string{
		`{"allowedRoots": ["people", "people/{user}"]}`: "each other's files", `{"commands": {"k get": {"program": "oc"}}}`: "no rule for a subcommand",
	} {
		if policy, err := parseFile(home+"/p.json", []byte(text), File); err != nil || !strings.Contains(strings.Join(policy.Warnings, ""), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
