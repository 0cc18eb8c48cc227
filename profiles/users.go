package profiles

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/jsonc"
)

const (
	// userMark stands for the user's name in a root.
	userMark = "{user}"
	// anyUser names the section that is every user's.
	anyUser = "*"
)

// A Quota bounds one user of a shared server. Zero leaves a bound to the server.
type Quota struct {
	Concurrent, CallsPerMinute, Jobs int
}

// A section is what a policy adds for a user or a group.
type section struct {
	name string
	// members, in a group, belong to it whatever their tokens say.
	members []string
	// roots may have the userMark. What comes before it is a real path.
	roots    []string
	commands map[string]Command
	denied   []string
	quota    Quota
}

// people is the part of a policy that depends on who calls.
type people struct {
	// roots are those at the top that have the userMark.
	roots         []string
	users, groups []section
	// ground is where anybody's commands may write.
	ground []string

	// The rest is set in the policy of one user.
	user     string
	ownRoots []string
	quota    Quota
}

// ForUser returns the policy as it holds for one user of a shared server: the keys
// at the top, then the section "*", those of the user's groups in the file's order,
// and the user's own. It changes nothing; see [Policy.MakeRoots].
func (p *Policy) ForUser(name string, groups []string) *Policy {
	own := *p
	own.people.user, own.Commands = name, map[string]Command{}
	maps.Copy(own.Commands, p.Commands)
	for _, s := range p.people.sectionsOf(name, groups) {
		roots := slices.Clone(s.roots)
		for i, root := range roots {
			if roots[i] = strings.ReplaceAll(root, userMark, fileName(name)); hasUserMark(root) {
				own.people.ownRoots = append(own.people.ownRoots, roots[i])
			}
		}
		// The most particular root comes first, and so is the default directory.
		own.Roots = append(roots, slices.DeleteFunc(slices.Clone(own.Roots), func(root string) bool { return slices.Contains(roots, root) })...)
		maps.Copy(own.Commands, s.commands)
		own.DeniedCommands = slices.Concat(own.DeniedCommands, s.denied)
		before := own.people.quota
		own.people.quota = Quota{cmp.Or(s.quota.Concurrent, before.Concurrent), cmp.Or(s.quota.CallsPerMinute, before.CallsPerMinute), cmp.Or(s.quota.Jobs, before.Jobs)}
	}
	return &own
}

func (p *people) sectionsOf(user string, groups []string) []section {
	keep := func(sections []section, applies func(section) bool) []section {
		return slices.DeleteFunc(slices.Clone(sections), func(s section) bool { return !applies(s) })
	}
	return slices.Concat(
		[]section{{roots: p.roots}},
		keep(p.users, func(s section) bool { return s.name == anyUser }),
		keep(p.groups, func(s section) bool { return slices.Contains(groups, s.name) || slices.Contains(s.members, user) }),
		keep(p.users, func(s section) bool { return s.name == user && user != anyUser }),
	)
}

// fileName spells a user's name as one part of a path, and no other user's alike.
func fileName(user string) string {
	name := strings.NewReplacer("%", "%25", "/", "%2F", "\x00", "%00").Replace(user)
	if rest, isHidden := strings.CutPrefix(name, "."); isHidden {
		return "%2E" + rest
	}
	return cmp.Or(name, "%")
}

// Quota returns the bounds of a policy from [Policy.ForUser].
func (p *Policy) Quota() Quota { return p.people.quota }

// People returns the names of the users and the groups that have sections.
func (p *Policy) People() (users, groups []string) {
	for _, s := range p.people.users {
		users = append(users, s.name)
	}
	for _, s := range p.people.groups {
		groups = append(groups, s.name)
	}
	return users, groups
}

// MakeRoots makes those roots of a policy from [Policy.ForUser] that have the user's
// name in them, where they are missing.
func (p *Policy) MakeRoots() error {
	for _, root := range p.people.ownRoots {
		if hostpath.HoldsHome(root) {
			return fmt.Errorf("root %s holds the server's home directory", root)
		}
		// A link there could be another user's doing.
		if err := checkNotSteered(root, []string{"/"}); err != nil {
			return err
		}
		if err := os.MkdirAll(root, 0o700); err != nil {
			return fmt.Errorf("making the user's root: %w", err)
		}
	}
	return nil
}

func (d *decoder) sectionKeys(s *section) []key {
	texts, few := listOf(aText), kind[int]{spelling{schema: upTo(math.MaxInt16)}, count.parse, nil}
	return []key{
		{"allowedRoots", "Further roots, in which {user} stands for the user's name.", texts, func(v value) { s.roots = d.list(v, d.userRoot) }},
		{"commands", "Further commands. One replaces an earlier one of the same name.", mapOf("command"), func(v value) { s.commands = d.commands(v) }},
		{"deniedCommands", "Commands that are refused even if listed.", texts, func(v value) { s.denied = d.list(v, d.name) }},
		keyOf(d, "maxConcurrent", few, &s.quota.Concurrent, "How many calls of one user run at once. Others wait."),
		keyOf(d, "maxCallsPerMinute", few, &s.quota.CallsPerMinute, "How many calls of one user may run in any minute. Others are refused."),
		keyOf(d, "maxJobs", few, &s.quota.Jobs, "How many commands one user may have running in the background."),
	}
}

func (d *decoder) groupKeys(s *section) []key {
	return append(d.sectionKeys(s),
		key{"members", "Users who belong to the group, besides those whose tokens say so.", listOf(aText), func(v value) { s.members = d.list(v, d.name) }})
}

func (d *decoder) sections(v value, what string, keys func(*section) []key) (sections []section) {
	seen := map[string]bool{}
	for name, body := range d.members(v.Value, fmt.Sprintf("%q", v.key)) {
		if isNote(body) {
			continue
		}
		if seen[body.key] {
			d.fail(value{name, body.key}, "appears twice")
		}
		s := section{name: d.name(value{name, v.key})}
		d.object(body.Value, fmt.Sprintf("%s %q", what, body.key), keys(&s))
		seen[body.key], sections = true, append(sections, s)
	}
	return sections
}

// isNote tells a note from an entry whose name starts with _.
func isNote(member value) bool {
	_, isText := jsonc.String(member.Value)
	return isText && strings.HasPrefix(member.key, "_")
}

func hasUserMark(root string) bool { return strings.Contains(root, userMark) }

// commonPart splits a root before the first part that has the userMark.
func commonPart(root string) (dir, rest string) {
	before, _, _ := strings.Cut(root, userMark)
	dir = filepath.Dir(before + "_")
	return dir, root[len(dir):]
}

// userRoot reads a root that may have the userMark.
func (d *decoder) userRoot(v value) string {
	if !hasUserMark(d.text(v)) {
		return d.root(v)
	}
	dir, rest := commonPart(d.path(v))
	if real := hostpath.Real(dir); !hostpath.IsDir(dir) || real == "/" || hostpath.IsSystem(real) || hostpath.IsKernel(real) {
		d.fail(v, "has %s below %s, which must be an existing directory, and not the system's", userMark, dir)
	}
	d.paths = append(d.paths, pathAt{dir, v})
	return hostpath.Real(dir) + rest
}

// settlePeople follows the reading of a file.
func (p *Policy) settlePeople() {
	for _, s := range slices.Concat([]section{{roots: p.people.roots}}, p.people.users, p.people.groups) {
		for _, root := range s.roots {
			if hasUserMark(root) {
				root, _ = commonPart(root)
				if hostpath.WithinAny(root, p.Roots) {
					p.Warnings = append(p.Warnings, fmt.Sprintf("%s is in a root that all users share, so they can read each other's files there", root))
				}
			}
			p.people.ground = append(p.people.ground, root)
		}
		for _, command := range s.commands {
			p.people.ground = append(p.people.ground, hostpath.Reals(command.Writable)...)
		}
	}
	p.people.ground = slices.Compact(slices.Sorted(slices.Values(p.people.ground)))
}
