// Package wrap rewrites an MCP client's configuration so that its stdio servers
// start inside "spawnguard run".
package wrap

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spawnguard/spawnguard/profiles"
)

// Options say what to wrap and what to grant. Paths are absolute.
type Options struct {
	// Launcher is the spawnguard program.
	Launcher string
	// Servers, unless empty, are the only ones to wrap.
	Servers []string
	// Grant is what each gets beside its own code and variables.
	Grant profiles.Grant
	// Undo gives wrapped servers their own commands back.
	Undo bool
}

// An Outcome is what became of one server.
type Outcome struct {
	Name string
	// State is "wrapped", "already wrapped", that it was restored, or why the server was left alone.
	State string
	// Flags are those of "spawnguard run" that it starts under.
	Flags []string
	Notes []string
}

// Config returns data, the configuration at path, with its servers wrapped or
// restored, and every other byte as it was.
func Config(path string, data []byte, options Options) ([]byte, []Outcome, error) {
	d, err := parse(path, data)
	if err != nil {
		return nil, nil, err
	}
	servers, err := d.servers()
	if err != nil {
		return nil, nil, err
	}
	var outcomes []Outcome
	for _, s := range servers {
		if len(options.Servers) > 0 && !slices.Contains(options.Servers, s.name) {
			continue
		}
		if err := s.read(d); err != nil {
			return nil, nil, err
		}
		if options.Undo {
			outcomes = append(outcomes, s.restore(d, options.Launcher))
			continue
		}
		outcome := s.plan(path, options)
		if outcome.State == wrapped {
			d.prefix(s, slices.Concat([]string{options.Launcher, "run"}, outcome.Flags, []string{"--"}))
		}
		outcomes = append(outcomes, outcome)
	}
	for _, name := range options.Servers {
		if !slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Name == name }) {
			return nil, nil, fmt.Errorf("%s has no server called %q", path, name)
		}
	}
	return d.edited(), outcomes, nil
}

// runFlags returns the flags of the "spawnguard run" that starts the server.
func (s *server) runFlags(launcher string) (flags []string, isWrapped bool) {
	if (filepath.Base(s.command) != "spawnguard" && s.command != launcher) || !s.startsWith("run") {
		return nil, false
	}
	if end := slices.Index(s.args, "--"); end >= 0 {
		return s.args[1:end], true
	}
	return s.args[1:], true
}

func (s *server) restore(d *document, launcher string) Outcome {
	flags, isWrapped := s.runFlags(launcher)
	count := len(flags) + 3 // with the launcher, "run" and "--"
	switch {
	case !isWrapped:
		return Outcome{Name: s.name, State: "not wrapped"}
	case count > len(s.args):
		return Outcome{Name: s.name, State: `left alone: no "--" shows where its own command begins`}
	}
	d.unprefix(s, count)
	outcome := Outcome{Name: s.name, State: "restored, and no longer confined"}
	if i := slices.Index(flags, "--home"); i >= 0 && i+1 < len(flags) {
		outcome.Notes = []string{"what it has stored stays in its home: spawnguard home path " + flags[i+1]}
	}
	return outcome
}
