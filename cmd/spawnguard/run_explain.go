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
		if entry == (profiles.Entry{Flag: "--net", Value: "none"}) && len(spec.AllowHosts)+len(spec.Publish) > 0 {
			from = "the hosts and ports below"
		}
		if slices.Contains(slices.Concat(grant.ReadOnly, grant.Writable, grant.Hidden, grant.Sockets, grant.Devices), entry.Value) && !hostpath.Exists(entry.Value) {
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

	add(`"mayRun" in a file`, unspelled(grant)...)

	defaults, err := defaultsOf(*spec)
	if err != nil {
		return err
	}
	const byDefault = "the default"
	besides(byDefault, "write", defaults.Writable, nil)
	besides(byDefault, "never write", defaults.Protected, nil)
	besides(byDefault, "read", defaults.ReadOnly, nil)
	besides(byDefault, "hide", defaults.Hidden, nil)
	besides(byDefault, "write an empty", defaults.Private, nil)
	if grant.Net == "" && len(spec.AllowHosts)+len(spec.Credentials) == 0 && !grant.Ask {
		add(byDefault, "no network")
	}
	if spec.AllowExecBestEffort {
		add("the policy", "execute only its commands, or this one's preset")
	}
	if spec.PreferredLimits == (nsjail.Limits{}) {
		add("no profile, or \"none\"", "no limits")
	} else {
		for limit := range strings.SplitSeq(describeLimits(spec.PreferredLimits), ", ") {
			add("the tightest limit", "at most "+limit)
		}
	}
	return printTable(rows)
}

// unspelled describes what a file can say and no flag can.
func unspelled(grant profiles.Grant) []string {
	switch {
	case grant.AnyProgram:
		return []string{"execute any program"}
	case grant.Programs != nil && len(grant.Programs) == 0:
		return []string{"execute only the command"}
	}
	return nil
}

func defaultsOf(spec nsjail.Spec) (nsjail.Defaults, error) {
	// What a launch would first make is not there to be looked at.
	spec.Caches, spec.AllowExec = nil, nil
	spec.ReadOnly = slices.DeleteFunc(slices.Clone(spec.ReadOnly), func(path string) bool { return !hostpath.Exists(path) })
	return spec.Defaults()
}

// checkUsable finds, before a grant is saved, what would fail each run in dir.
func checkUsable(grant profiles.Grant, dir string) error {
	grant, err := profiles.Include(grant, dir)
	if err != nil {
		return err
	}
	spec, err := profiles.Resolve(grant, profiles.Call{Program: "true", Dir: dir})
	if err == nil {
		_, err = defaultsOf(spec)
	}
	return err
}
