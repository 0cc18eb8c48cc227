package profiles

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/nsjail"
)

// An Adviser spells the remedy for what a command lacked under a Grant, in words
// that work in the program that the user is running.
type Adviser struct {
	Grant Grant
	// Flags says that the program takes all of a Grant's flags.
	Flags bool
	// Remember, unless empty, is the command line that saves flags for later runs,
	// and the origin of what it has saved.
	Remember string
}

// Advise suits [nsjail.Cmd.Advise].
func (a Adviser) Advise(want nsjail.Want) string {
	g, f, value := &a.Grant, fieldFor(want.Access), want.Value
	switch want.Access {
	case denial.Time, denial.Output, denial.Descriptors, denial.Memory, denial.Processes:
		return a.raise(f)
	case denial.Unhide:
		return a.unhide(f, value)
	case denial.Unstaged:
		if a.Flags {
			return "run without --stage"
		}
		return "that works outside a dry run"
	case denial.Accept:
		remedy := fmt.Sprintf("review it with: spawnguard diff %[1]s, and accept it with: spawnguard apply --protected %[1]s", printable.Word(value))
		if !a.Flags {
			return "outside the sandbox, the user can " + remedy
		}
		return remedy
	case denial.Fallback:
		return "--require landlock,seccomp accepts this silently"
	case denial.Share:
		if a.Flags {
			return "share it with --ro " + printable.Word(value) + " or --rw " + printable.Word(value)
		}
		f = fieldFor(denial.Read)
	case denial.Write:
		if remedy := a.makeWritable(value); remedy != "" {
			return remedy
		}
	case denial.HostNetwork:
		if value = string(HostNetwork); len(g.AllowedHosts)+len(g.Publish) > 0 {
			return a.add(f, value, false) + ", in place of the hosts and ports"
		}
	case denial.Execute:
		// A flag would replace a policy's list, and a saved list would bind every run.
		a.Flags = a.Flags && (g.site == nil || g.site.policy.beside.Programs != nil)
		if g.Programs == nil {
			return a.add(f, value, false) + `, with all else that the command starts, or set that to "any"`
		}
		return a.add(f, value, slices.ContainsFunc(g.Programs, func(name string) bool { return g.originOf(f, name).name != "" }))
	case denial.Host:
		// Saved grants come first, so a later "none" would withdraw the host.
		return a.add(f, value, g.Net != NoNetwork)
	}
	if f == nil {
		return ""
	}
	return a.add(f, value, true)
}

// add says how to grant value. With none, it names the flag's argument.
func (a Adviser) add(f *field, value string, canRemember bool) string {
	flag := "--" + f.flag + " " + printable.Word(value)
	if f.isSwitch() {
		flag = "--" + f.flag
	} else if value == "" {
		value = strings.Split(f.help, "`")[1]
		flag, canRemember = "--"+f.flag+" "+value, false
	}
	if a.Flags {
		remedy := fmt.Sprintf("allow it with %s (policy key %q)", flag, f.key)
		if canRemember && a.Remember != "" {
			remedy += fmt.Sprintf(", or for this project with: %s %s", a.Remember, flag)
		}
		return remedy
	}
	switch readsVariables := a.Grant.site != nil && !slices.Contains(a.Grant.site.policy.Habits().ignored, netVariable); {
	case readsVariables && f.cures == denial.Host:
		return "add " + value + " to " + hostsVariable
	case readsVariables && f.cures == denial.HostNetwork:
		return "set " + netVariable + "=host"
	case f.isSwitch():
		return fmt.Sprintf("set %q to true in %s", f.key, a.place(f))
	case f.begin == nil:
		return fmt.Sprintf("set %q to %q in %s", f.key, value, a.place(f))
	}
	return fmt.Sprintf("add %q to %q in %s", value, f.key, a.place(f))
}

// place names where a key of the field would have the last word.
func (a Adviser) place(f *field) string {
	s := a.Grant.site
	switch {
	case s == nil:
		return "the grant"
	case s.policy.file() == "":
		return "a set-up, and start the server --with it"
	case f.cures == denial.Execute, f.texts(&s.command.Grants) != nil, s.command.Net != "" && (f.cures == denial.Host || f.cures == denial.HostNetwork):
		return fmt.Sprintf("the command %q in %s", s.command.Name, s.policy.file())
	}
	return s.policy.file()
}

// where names the flag or key in which a value of the field was written.
func (a Adviser) where(g *Grant, f *field, text string) string {
	switch from := g.originOf(f, text).name; from {
	case "":
		return "--" + f.flag
	case a.Remember:
		return fmt.Sprintf("--%s in what %q saved", f.flag, from)
	default:
		return fmt.Sprintf("%q in %s", f.key, from)
	}
}

// makeWritable is for a path that is shared read-only by name, which would win
// over the same name shared writable.
func (a Adviser) makeWritable(path string) string {
	g, readOnly := &a.Grant, fieldFor(denial.Read)
	for _, named := range g.ReadOnly {
		if hostpath.Real(named) == path && (!g.originOf(readOnly, named).lenient || slices.Contains(g.Writable, named) || !a.Flags) {
			return "take " + printable.Word(named) + " out of " + a.where(g, readOnly, named) + ", and " + a.add(fieldFor(denial.Write), named, false)
		}
	}
	if s := g.site; s != nil && !s.writes && (slices.Contains(s.roots, path) || !a.Flags && hostpath.WithinAny(path, s.roots)) {
		return s.policy.Habits().write
	}
	return ""
}

func (a Adviser) unhide(f *field, path string) string {
	for _, named := range a.Grant.Hidden {
		if hostpath.Real(named) == path {
			return a.withdraw(f, named)
		}
	}
	for _, glob := range a.Grant.globs {
		if matches, _ := search([]string{glob}, []string{cmp.Or(hostpath.Repository(path), filepath.Dir(path))}); slices.Contains(hostpath.Reals(matches), path) || len(a.Grant.globs) == 1 {
			return a.withdraw(f, glob)
		}
	}
	return ""
}

func (a Adviser) withdraw(f *field, text string) string {
	if a.Remember != "" && a.Grant.originOf(f, text).name == a.Remember {
		return fmt.Sprintf("allow it for this project with: %s --forget --%s %s", a.Remember, f.flag, printable.Word(text))
	}
	return "take " + printable.Word(text) + " out of " + a.where(&a.Grant, f, text)
}

// raise names each setting that holds a limit where it is.
func (a Adviser) raise(f *field) string {
	amount := func(limits nsjail.Limits) string {
		if f.cures == denial.Output {
			return fmt.Sprint(limits.StdoutBytes)
		}
		return strings.Join(f.texts(&Grant{Limits: limits}), "")
	}
	limits, _ := a.Grant.limits()
	var steps []string
	blame := func(g *Grant) (found bool) {
		if amount(g.Limits) == amount(limits) {
			steps, found = append(steps, "raise "+a.where(g, f, amount(limits))), true
		}
		if profile, _ := profileLimits(g.Profile); amount(profile) == amount(limits) {
			steps, found = append(steps, "choose a wider "+a.where(g, fieldFor(denial.Output), g.Profile)), true
		}
		return found
	}
	if amount(limits) == amount(nsjail.Limits{}) {
		return "raise the limit that spawnguard itself was started with"
	}
	blame(&a.Grant)
	if s := a.Grant.site; s != nil && amount(s.ceiling) == amount(limits) {
		p, written := s.policy, s.policy.written(s.command)
		own := map[denial.Access]string{denial.Time: p.Habits().moreTime, denial.Output: p.Habits().moreOutput}[f.cures]
		switch found := blame(&written); {
		case own != "" && (!found || amount(nsjail.Limits{Timeout: p.Timeout, StdoutBytes: p.MaxOutputBytes}) == amount(limits)):
			steps = append(steps, own)
		case !found:
			steps = append(steps, fmt.Sprintf("set a larger %q in %s", f.key, a.place(f)))
		}
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(steps))), ", and ")
}
