package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// explainGrant prints each entry of a grant with its origin, and then what the
// sandbox has besides.
func explainGrant(grant profiles.Grant, spec *nsjail.Spec) error {
	rows := [][]string{{"GRANT", "FROM"}}
	add := func(from string, lines ...string) {
		for _, line := range lines {
			rows = append(rows, []string{line, from})
		}
	}
	for _, entry := range profiles.Entries(grant) {
		from := cmp.Or(entry.Origin, "the command line")
		if slices.Contains(slices.Concat(grant.ReadOnly, grant.Writable, grant.Hidden, grant.Sockets), entry.Value) && !hostpath.Exists(entry.Value) {
			from += " (passed over: it does not exist)"
		}
		add(from, spell(withoutSecret(entry)))
	}
	besides := func(from, verb string, paths, named []string) {
		for _, path := range paths {
			if !slices.Contains(named, path) {
				add(from, verb+" "+printable.Word(path))
			}
		}
	}
	besides("a glob above", "hide", spec.Hidden, grant.Hidden)

	besides("the policy's roots", "write", spec.Writable, grant.Writable)
	if spec.SearchPath != nil {
		besides("the policy's roots and presets", "read", spec.ReadOnly, grant.ReadOnly)
	} else {
		besides("your toolchains", "read", spec.ReadOnly, grant.ReadOnly)
	}
	besides("the tools' cache", "write", spec.Caches, nil)

	// What a launch would first make is not there to be looked at.
	spec.Caches, spec.AllowExec = nil, nil
	spec.ReadOnly = slices.DeleteFunc(spec.ReadOnly, func(path string) bool { return !hostpath.Exists(path) })
	defaults, err := spec.Defaults()
	if err != nil {
		return err
	}
	const byDefault = "the default"
	besides(byDefault, "write", defaults.Writable, nil)
	besides(byDefault, "never write", defaults.Protected, nil)
	besides(byDefault, "read", defaults.ReadOnly, nil)
	besides(byDefault, "hide", defaults.Hidden, nil)
	besides(byDefault, "write an empty", defaults.Private, nil)
	if grant.Net == "" && len(spec.AllowHosts) == 0 {
		add(byDefault, "no network")
	}
	if spec.AllowExecBestEffort {
		add("the policy", "execute only its commands, or this one's preset")
	}
	if spec.PreferredLimits == (nsjail.Limits{}) {
		add(byDefault, "no limits")
	} else {
		for limit := range strings.SplitSeq(describeLimits(spec.PreferredLimits), ", ") {
			add("the tightest limit", "at most "+limit)
		}
	}
	return printTable(rows)
}
