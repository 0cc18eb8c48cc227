package learn

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/jsonc"
	"github.com/spawnguard/spawnguard/profiles"
)

// An entry is a policy's command.
type entry struct {
	profiles.Grant
	effect profiles.Effect
}

const policyHeader = `// Proposed by spawnguard run --learn. The command chose what is in it: review it.
// It allows any arguments; "argsPatterns" narrows them.
`

// A concession loosens a policy in a way that watching cannot show to be needed.
type concession struct {
	what  string
	apply func(*entry)
}

// propose returns the tightest policy for the grants under which the command
// passes as it did before.
func (l *learner) propose(ctx context.Context, grants []grant) (string, error) {
	concessions := []concession{
		{"leave to run any program", func(e *entry) { e.AnyProgram = true }},
		{"the write effect", func(e *entry) { e.effect = profiles.Write }},
		{"the permissive profile", func(e *entry) { e.Profile = profiles.Permissive }},
	}
	tried := map[string]*Outcome{}
	try := func(purpose string, made []concession) (text string, passes bool, err error) {
		e := l.tightest(grants)
		for _, c := range made {
			c.apply(&e)
		}
		if text = l.format(e); tried[text] == nil {
			l.Progress(purpose)
			tried[text], err = l.runUnder(ctx, text)
		}
		return text, err == nil && tried[text].matches(l.reference, l.second), err
	}
	if text, passes, err := try("under the proposed policy", nil); passes || err != nil {
		return text, err
	}
	best, passes, err := try("under a looser policy", concessions)
	if err == nil && !passes {
		l.reference = tried[best]
		err = errors.New("the command passes with the paths that were found, but not under a policy that grants them")
	}
	for i := 0; i < len(concessions) && err == nil; {
		rest := slices.Delete(slices.Clone(concessions), i, i+1)
		var text string
		if text, passes, err = try("without "+concessions[i].what, rest); passes {
			best, concessions = text, rest
		} else {
			i++
		}
	}
	return best, err
}

func (l *learner) tightest(grants []grant) entry {
	readOnly, writable := split(grants)
	e := entry{profiles.Merge(l.Grant, profiles.Grant{ReadOnly: readOnly, Writable: writable, Hidden: l.hiddenIn(grants)}), profiles.Read}
	e.NamedOnly, e.Cache, e.AllowedHosts, e.AnyProgram = false, "", nil, false
	// A policy takes no path that is missing, or that a command could steer.
	for _, paths := range []*[]string{&e.ReadOnly, &e.Writable, &e.Hidden, &e.Sockets, &e.Devices} {
		if *paths = slices.DeleteFunc(*paths, func(path string) bool { return !hostpath.Exists(path) }); *paths != nil {
			*paths = hostpath.Reals(*paths)
		}
	}
	if l.reference.changesDir {
		e.effect = profiles.Write
	}
	// The standard profile's limits may not be enforced here, but are elsewhere.
	report := l.reference.Report
	if limits, _ := profiles.Limits(profiles.Standard); report.Usage.MaxRSSBytes > limits.MemoryBytes/2 ||
		max(report.DurationMs, report.Usage.CPUMs/limits.CPUs) > float64(limits.Timeout.Milliseconds())/2 {
		e.Profile = profiles.Permissive
	}
	for _, destination := range report.Destinations {
		if destination.Allowed {
			e.AllowedHosts = append(e.AllowedHosts, destination.Address)
		}
	}
	slices.Sort(e.AllowedHosts)
	e.Programs = l.programs()
	return e
}

func (l *learner) absolute(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(l.dir, name)
}

// programs returns what the command's descendants executed. What the run itself
// built is allowed by its place, as it does not exist beforehand.
func (l *learner) programs() []string {
	programs := []string{}
	for t, found := range l.reference.touched {
		switch {
		case t.use != executes || !found.exists || found.first:
		case hostpath.Exists(t.path):
			programs = append(programs, t.path)
		case hostpath.Within(t.path, l.dir):
			programs = append(programs, l.dir)
		case hostpath.Within(t.path, "/tmp"):
			programs = append(programs, "/tmp")
		}
	}
	slices.Sort(programs)
	return slices.Compact(programs)
}

func (l *learner) format(e entry) string {
	members := []string{`"effect":` + jsonc.Quote(string(e.effect))}
	if strings.Contains(l.Args[0], "/") {
		members = append(members, `"program":`+jsonc.Quote(l.absolute(l.Args[0])))
	}
	commands := fmt.Sprintf(`"commands":{%s:%s}`, jsonc.Quote(l.Args[0]), profiles.FormatGrant(e.Grant, members...))
	return policyHeader + string(profiles.FormatGrant(profiles.Grant{}, `"version":1`, `"allowedRoots":[`+jsonc.Quote(l.dir)+"]", commands))
}

// runUnder reads the policy back as any user of it would.
func (l *learner) runUnder(ctx context.Context, text string) (*Outcome, error) {
	dir, err := os.MkdirTemp("", "spawnguard-learn-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	file := filepath.Join(dir, "policy.json")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return nil, err
	}
	policy, err := profiles.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("the proposed policy: %w", err)
	}
	command, _ := policy.Command(l.Args[0])
	spec, err := profiles.Resolve(policy.Grant(command), profiles.Call{Program: command.Program, Dir: l.dir})
	if err != nil {
		return nil, fmt.Errorf("the proposed policy: %w", err)
	}
	profiles.DropCache(&spec)
	return l.runIn(ctx, spec, false)
}
