package learn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/profiles"
)

// policyFile is the part of the policy's format that can be learnt.
type policyFile struct {
	Version  int              `json:"version"`
	Roots    []string         `json:"allowedRoots"`
	Commands map[string]entry `json:"commands"`
}

type entry struct {
	Program      string           `json:"program,omitempty"`
	Effect       profiles.Effect  `json:"effect"`
	Profile      string           `json:"profile,omitempty"`
	MayRun       json.RawMessage  `json:"mayRun"`
	ReadOnly     []string         `json:"readOnly,omitempty"`
	Writable     []string         `json:"writable,omitempty"`
	Hidden       []string         `json:"hidden,omitempty"`
	Sockets      []string         `json:"sockets,omitempty"`
	Env          []string         `json:"env,omitempty"`
	Net          profiles.Network `json:"net,omitempty"`
	AllowedHosts []string         `json:"allowedHosts,omitempty"`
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
		{"leave to run any program", func(e *entry) { e.MayRun = json.RawMessage(`"any"`) }},
		{"the write effect", func(e *entry) { e.Effect = profiles.Write }},
		{"the permissive profile", func(e *entry) { e.Profile = profiles.Permissive }},
	}
	tried := map[string]*Outcome{}
	try := func(purpose string, made []concession) (text string, passes bool, err error) {
		e := l.tightest(grants)
		for _, c := range made {
			c.apply(&e)
		}
		if text, err = l.format(e); err == nil && tried[text] == nil {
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
	e := entry{
		Effect:   profiles.Read,
		ReadOnly: append(hostpath.Reals(l.Spec.ReadOnly), readOnly...),
		Writable: append(hostpath.Reals(l.Spec.Writable), writable...),
		Hidden:   append(hostpath.Reals(l.Spec.Hidden), l.hiddenIn(grants)...),
		Sockets:  hostpath.Reals(l.Spec.Sockets),
		Env:      l.Env,
	}
	if strings.Contains(l.Args[0], "/") {
		e.Program = l.absolute(l.Args[0])
	}
	if l.reference.changesDir {
		e.Effect = profiles.Write
	}
	// The standard profile's limits may not be enforced here, but are elsewhere.
	report := l.reference.Report
	if limits, _ := profiles.Limits(profiles.Standard); report.Usage.MaxRSSBytes > limits.MemoryBytes/2 ||
		max(report.DurationMs, report.Usage.CPUMs/limits.CPUs) > float64(limits.Timeout.Milliseconds())/2 {
		e.Profile = profiles.Permissive
	}
	if l.Spec.HostNetwork {
		e.Net = profiles.HostNetwork
	}
	for _, destination := range report.Destinations {
		if destination.Allowed {
			e.AllowedHosts = append(e.AllowedHosts, destination.Address)
		}
	}
	slices.Sort(e.AllowedHosts)
	e.MayRun, _ = json.Marshal(l.programs())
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

func (l *learner) format(e entry) (string, error) {
	text := &strings.Builder{}
	encoder := json.NewEncoder(text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(policyFile{1, []string{l.dir}, map[string]entry{l.Args[0]: e}})
	return policyHeader + text.String(), err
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
	spec, err := policy.Spec(command, l.dir)
	if err != nil {
		return nil, fmt.Errorf("the proposed policy: %w", err)
	}
	profiles.DropCache(&spec)
	spec.User, spec.Seccomp, spec.Limits = l.Spec.User, l.Spec.Seccomp, l.Spec.Limits
	return l.runIn(ctx, spec, false)
}
