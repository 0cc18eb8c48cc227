package profiles

import (
	"cmp"
	"slices"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
)

// A Grant is what a command may do. Flags and files are spellings of it, [Merge]
// joins several, and [Resolve] turns one into a sandbox. Its paths are absolute.
// The zero Grant is the default sandbox.
type Grant struct {
	ReadOnly, Writable, Hidden, Sockets, Devices []string
	// NamedOnly shares no working directory or repository that is not named.
	NamedOnly bool
	// Cache names the tools' cache, in place of the project's.
	Cache string
	// Home names a home directory that lasts. HomePerProject gives each project its
	// own of that name, which have only the files in HomeLogins in common.
	Home           string
	HomePerProject bool
	HomeLogins     []string
	// HomeKeeps are protected files of which that home keeps the command's own version.
	HomeKeeps []string

	// Env has NAME=VALUE entries, and NAME entries that pass on the process's
	// own value. AllEnv passes on every variable.
	Env    []string
	AllEnv bool
	User   *nsjail.User

	Net          Network
	AllowedHosts []string
	Publish      []uint16
	// Credentials has NAME=HOST[:PORT] entries, whose values are the process's own.
	Credentials []string

	// Programs, unless nil, are all that descendants may execute. AnyProgram lifts
	// an earlier list, or a policy's presets.
	Programs   []string
	AnyProgram bool

	// Profile names limits, of which those that need a cgroup are reported missing
	// where there is none. Limits must be enforced, and only tighten the profile.
	Profile string
	Limits  nsjail.Limits
	Require []nsjail.Layer
	// SeccompProfile is the file of a filter to use in place of the built-in one.
	SeccompProfile string
	// Nested lets the command make sandboxes of its own.
	Nested bool

	// Ask and Journal are for the program that runs the command to act on: to ask the
	// user about a host that is not allowed, and to record the run.
	Ask, Journal bool

	// with are set-ups that [Include] has yet to read, and globs are hidden paths.
	with, globs []string

	site *site
	// from is where a Grant was written, and parts are what a merged one is made of.
	from  origin
	parts []*Grant
}

// Grants is the name under which a [Policy] and a [Command] hold their [Grant].
type Grants = Grant

// A Network says whose network a command uses. The zero value inherits.
type Network string

// The networks. Either withholds the AllowedHosts of the Grants before it.
const (
	NoNetwork   Network = "none"
	HostNetwork Network = "host"
)

// A site is what a policy says of the place where a command runs. A Grant
// with none is for a person's own shell.
type site struct {
	// roots are the projects, which only a command that writes can change.
	roots  []string
	writes bool
	// workspace is where other commands write, and so no symlink is followed.
	workspace, protected []string
	// searchPath and env, unless nil, replace the process's own.
	searchPath, env []string
	// ceiling is what no later Grant can raise.
	ceiling nsjail.Limits
	// policy has the commands that descendants may execute by default.
	policy  *Policy
	command Command
}

// An origin is where a Grant was written. The zero origin is the command line.
type origin struct {
	name string
	// lenient passes over the paths that do not exist.
	lenient bool
}

// prefix starts a message about something that was written there.
func (o origin) prefix() string {
	if o.name == "" {
		return ""
	}
	return o.name + ": "
}

// Merge joins grants, of which the later have the last word. Lists add up, and a
// single value replaces an earlier one, with these exceptions:
//   - Naming a network withdraws the earlier hosts, and naming a host or a port
//     withdraws the host's network.
//   - A list of programs replaces a policy's.
//   - A path that was saved as read-only can be made writable.
//   - A policy's limits can only be tightened.
func Merge(grants ...Grant) (merged Grant) {
	for _, g := range grants {
		switch {
		case g.Net == HostNetwork:
			merged.AllowedHosts, merged.Publish = nil, nil
		case g.Net == NoNetwork:
			merged.AllowedHosts, merged.Credentials = nil, nil
		case merged.Net == HostNetwork && len(g.AllowedHosts)+len(g.Publish)+len(g.Credentials) > 0:
			merged.Net = NoNetwork
		}
		if g.AnyProgram || g.Programs != nil && (merged.AnyProgram || merged.site != nil) {
			merged.Programs, merged.AnyProgram = nil, g.AnyProgram
		}
		merged.ReadOnly = slices.DeleteFunc(merged.ReadOnly, func(path string) bool {
			return slices.Contains(g.Writable, path) && merged.originOf(fieldFor(denial.Read), path).lenient
		})
		for _, f := range fields() {
			f.merge(&merged, &g)
		}
		merged.Limits, merged.site = replaceLimits(merged.Limits, g.Limits), cmp.Or(g.site, merged.site)
		// A merged Grant goes before its parts, for what was added to it since.
		merged.parts = append(append(merged.parts, &g), g.parts...)
	}
	return merged
}

// Restrictions returns only what g takes away from a command that works in dir.
func Restrictions(g Grant, dir string) Grant {
	kept := Grant{
		Hidden: g.Hidden, globs: g.globs, Programs: g.Programs,
		Profile: g.Profile, Limits: g.Limits, Require: g.Require, from: g.from, parts: g.parts,
	}
	for _, path := range g.ReadOnly {
		if hostpath.Within(path, dir) {
			kept.ReadOnly = append(kept.ReadOnly, path)
		}
	}
	return kept
}

// originOf returns where a value of the field was last written.
func (g *Grant) originOf(f *field, text string) origin {
	for _, part := range slices.Backward(g.parts) {
		if slices.Contains(f.texts(part), text) {
			return part.from
		}
	}
	return g.from
}

// An Entry is one thing that a [Grant] says.
type Entry struct {
	// Flag and Value spell it on a command line. A switch has no Value.
	Flag, Value string
	// Origin names the file that it comes from, and is empty for a flag.
	Origin string
}

// Entries lists what g says.
func Entries(g Grant) (entries []Entry) {
	for _, f := range fields() {
		texts := f.texts(&g)
		for i, text := range texts {
			if slices.Index(texts, text) < i {
				continue
			}
			entry := Entry{"--" + f.flag, text, g.originOf(f, text).name}
			if f.isSwitch() {
				entry.Value = ""
			}
			entries = append(entries, entry)
		}
	}
	return entries
}
