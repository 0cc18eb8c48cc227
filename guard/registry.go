package guard

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/state"
	"github.com/spawnguard/spawnguard/profiles"
)

// Bounds on what one client can make the server hold.
const (
	maxRegistrations     = 1024
	maxRegistrationBytes = 16 << 10
)

// A Registration gives a name to a program and the calls of it that are to be
// allowed. It only narrows the policy: it never changes what is visible,
// writable or reachable.
type Registration struct {
	// Name is what [Command.Rule] refers to.
	Name string
	// Executable is the program, as calls must spell it. Under a policy it must be
	// one of the policy's; with none, one in the system's program directories.
	Executable string
	// ArgsPatterns, unless empty, are unanchored RE2 expressions, one of which
	// each argument must match.
	ArgsPatterns []string
	// CwdPattern, unless empty, is a glob for the real working directory.
	CwdPattern string
	// Profile names the limits; empty means standard.
	Profile string
}

// Register adds a registration, replacing any of the same name. The error is a
// [*Refusal].
func (g *Guard) Register(r Registration) error {
	stored, err := g.encode(r)
	if err != nil {
		return err
	}
	if _, err = g.caller.State.Put(g.registrations(), r.Name, stored); errors.Is(err, state.ErrFull) {
		return refuse(BadRequest, r.Name, "there are %d registrations already; reuse a name", maxRegistrations)
	}
	return err
}

// CheckRegistration returns what Register would find wrong with r, and changes nothing.
func (g *Guard) CheckRegistration(r Registration) error {
	_, err := g.encode(r)
	return err
}

func (g *Guard) encode(r Registration) (string, error) {
	r.Profile = cmp.Or(r.Profile, profiles.Standard)
	size := len(r.Name) + len(r.Executable) + len(r.CwdPattern) + len(strings.Join(r.ArgsPatterns, " "))
	switch {
	case r.Name == "" || r.Executable == "":
		return "", refuse(BadRequest, r.Name, "a registration needs a name and an executable")
	case size > maxRegistrationBytes:
		return "", refuse(BadRequest, r.Name, "a registration may take up to %d KiB", maxRegistrationBytes>>10)
	case !utf8.ValidString(r.Name + r.Executable + r.CwdPattern):
		return "", refuse(BadRequest, r.Name, "a registration must be in UTF-8")
	case hasSpace(r.Executable):
		return "", refuseSpace(r.Executable)
	}
	stored, err := json.Marshal(r)
	if err == nil {
		_, err = g.ruleOf(string(stored))
	}
	return string(stored), err
}

// Unregister removes a registration, if there is one of that name.
func (g *Guard) Unregister(name string) { _, _ = g.caller.State.Take(g.registrations(), name) }

// UnregisterAll removes the caller's registrations.
func (g *Guard) UnregisterAll() { _ = g.caller.State.Drop(g.registrations()) }

func (g *Guard) registrations() state.Table {
	table := state.Table{Key: "registrations:" + g.caller.Key, Capacity: maxRegistrations}
	if g.caller.User != "" {
		table.Lifetime = 30 * 24 * time.Hour // a shared server's client may never say that it has gone
	}
	return table
}

// registeredRule returns nil if the caller has no registration of that name.
func (g *Guard) registeredRule(name string) (*rule, error) {
	found, err := g.caller.State.Renew(g.registrations(), name)
	if !found.Present {
		return nil, err
	}
	return g.ruleOf(found.Value)
}

func (g *Guard) registeredPrograms() (programs []string, err error) {
	entries, err := g.caller.State.List(g.registrations())
	for _, entry := range entries {
		if r, err := g.ruleOf(entry.Value); err == nil {
			programs = append(programs, r.command.Program)
		}
	}
	slices.Sort(programs)
	return slices.Compact(programs), err
}

// ruleOf judges a stored registration by this policy, which may be a later one.
func (e *engine) ruleOf(stored string) (*rule, error) {
	return e.registered.Get(stored, func() (*rule, error) {
		var r Registration
		if err := json.Unmarshal([]byte(stored), &r); err != nil {
			return nil, err
		}
		if _, err := profiles.Limits(r.Profile); err != nil {
			return nil, refuse(BadRequest, r.Profile, "%s", printable.Clip(err.Error()))
		}
		own, err := newConditions("tool "+printable.Clip(r.Name), nil, r.ArgsPatterns, r.CwdPattern)
		if err != nil {
			return nil, err
		}
		base, err := e.ruleForExecutable(r)
		if err != nil {
			return nil, err
		}
		narrowed := *base
		narrowed.executable, narrowed.registration = r.Executable, registration{own, r.Profile}
		return &narrowed, nil
	})
}

func (e *engine) ruleForExecutable(r Registration) (*rule, error) {
	if e.habits.Registers {
		return e.systemRule(r)
	}
	listed, err := e.policyRule(r.Executable)
	if _, named := e.policy.Command(r.Executable); named || err == nil {
		return listed, err
	}
	for _, name := range e.policy.CommandNames() {
		if e.isProgramOf(e.listed[name].command, r.Executable) {
			return e.listed[name], nil
		}
	}
	if byName, err := e.policyRule(filepath.Base(r.Executable)); err == nil && e.isProgramOf(byName.command, r.Executable) {
		return byName, nil
	}
	return nil, err
}

func (e *engine) systemRule(r Registration) (*rule, error) {
	command := profiles.Command{
		Name: filepath.Base(r.Executable), Program: r.Executable,
		Effect: profiles.Read, Permission: profiles.Allow, Grants: profiles.Grant{Profile: r.Profile},
	}
	path, err := e.policy.LookPath(command)
	if err != nil || path != filepath.Clean(path) || !slices.Contains(e.policy.ProgramDirectories, filepath.Dir(path)) {
		return nil, refuse(NotAllowed, r.Executable, "%s is not a program in %s; to allow it, %s",
			printable.Clip(r.Executable), strings.Join(e.policy.ProgramDirectories, ", "), e.policy.HowToAllow())
	}
	command.Program = path
	return &rule{command: command}, nil
}

// isProgramOf reports whether path is another spelling of command's program, as
// /bin/ls is of /usr/bin/ls. The name must agree too, since a program such as
// busybox goes by it.
func (e *engine) isProgramOf(command profiles.Command, path string) bool {
	program, err := e.policy.LookPath(command)
	if err != nil || !filepath.IsAbs(path) || filepath.Base(path) != filepath.Base(program) {
		return false
	}
	listed, err := os.Stat(program)
	if err != nil {
		return false
	}
	given, err := os.Stat(path)
	return err == nil && os.SameFile(listed, given)
}

func hasSpace(program string) bool {
	return strings.ContainsFunc(program, func(r rune) bool { return unicode.IsSpace(r) || r == 0xFEFF })
}

func refuseSpace(program string) *Refusal {
	return refuse(BadProgramName, program, "%q contains white space; name only the program, and give its arguments as a list", printable.Clip(program))
}
