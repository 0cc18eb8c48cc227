package profiles

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/toolconfig"
)

// A reach is what a command and its descendants may execute, and what those
// programs need.
type reach struct {
	policy     *Policy
	searchPath []string
	workspace  []string
	// withheld are the commands that the policy denies or asks before, which no preset overrules.
	withheld map[string]bool

	paths     []string
	needs     needs
	runsBuilt bool

	expanded   []*preset
	hasAllowed bool
}

// reachOf has nil paths if anything may be executed. Under a policy, toolchains
// come only with the programs that need them.
func reachOf(g *Grant, program string, searchPath []string) (*reach, error) {
	r := &reach{searchPath: searchPath, paths: []string{}, needs: needsAll}
	if g.site != nil {
		r.policy, r.workspace, r.withheld, r.needs = g.site.policy, g.site.workspace, g.site.policy.withheld(), 0
	}
	switch {
	case g.AnyProgram, g.Programs == nil && r.policy == nil:
		r.paths, r.needs = nil, needsAll
	case g.Programs != nil:
		// What was written out is all, but for each program's own parts.
		for i, entry := range append([]string{program}, g.Programs...) {
			switch preset := presetFor(entry); {
			case filepath.IsAbs(entry) && hostpath.IsDir(entry):
				r.add(entry)
			case r.addProgram(entry) == "":
				// A file may be for several machines, and a flag is for this one.
				if i > 0 && r.find(entry) == "" && g.originOf(fieldFor(denial.Execute), entry).name == "" {
					return nil, fmt.Errorf("allowed program %q: not found", entry)
				}
			case preset != nil:
				r.needs |= preset.needs
			}
		}
	case presetFor(program) != nil:
		r.addWithPreset(program)
	default:
		// Without their presets, or allowing make would let find -exec run rm.
		r.addShimUtilities(r.addProgram(program))
		for _, other := range r.policy.allowedPrograms(searchPath) {
			r.addProgram(other)
		}
	}
	if r.policy != nil && r.policy.Habits().Registers {
		r.needs = 0 // the caller chose the program, and must not choose grants with it
	}
	return r, nil
}

func (r *reach) add(path string) {
	if !slices.Contains(r.paths, path) {
		r.paths = append(r.paths, path)
	}
}

// find looks a program up. One in the workspace, which a command could have
// written, does not stand in for one of the same name outside.
func (r *reach) find(program string) string {
	path := findProgram(program, r.searchPath)
	if !hostpath.WithinAny(path, r.workspace) {
		return path
	}
	outside := slices.DeleteFunc(slices.Clone(r.searchPath), func(dir string) bool { return hostpath.WithinAny(dir, r.workspace) })
	return cmp.Or(findProgram(program, outside), path)
}

// addProgram adds a program with its parts and returns its path, or "" if it is
// not installed.
func (r *reach) addProgram(program string) string {
	path := r.find(program)
	if path == "" || slices.Contains(r.paths, path) {
		return path
	}
	if r.leadsAstray(path) {
		return ""
	}
	r.add(path)
	if m, root := toolconfig.ManagerOf(filepath.Dir(path)); m != nil {
		r.add(root)
	}
	preset := presetFor(program)
	if preset == nil || (len(preset.parts) == 0 && preset.needs&needsRust == 0) {
		return path
	}
	prefix := filepath.Dir(filepath.Dir(hostpath.Real(path)))
	for _, part := range preset.parts {
		if part = filepath.Join(prefix, part); hostpath.Exists(part) && !r.leadsAstray(part) {
			r.add(part)
		}
	}
	if toolchains := under(rustupHome(), "toolchains"); preset.needs&needsRust != 0 && hostpath.IsDir(toolchains) {
		r.add(toolchains)
	}
	return path
}

// leadsAstray reports whether a symlink in the workspace leads path to something
// that is no toolchain's. A file that may be executed is also shared, so such a
// link would bring a private file into view.
func (r *reach) leadsAstray(path string) bool {
	if hostpath.IsInstalled(path) && !hostpath.WithinAny(path, r.workspace) {
		return false
	}
	if _, link, _ := hostpath.Follow(path, r.workspace); link == "" {
		return false
	}
	target := hostpath.Real(path)
	return !hostpath.IsInstalled(target) && !hostpath.WithinAny(target, r.workspace) && !hostpath.Within(target, uvPythons()) &&
		!slices.ContainsFunc(r.searchPath, func(dir string) bool {
			_, root := toolconfig.ManagerOf(dir)
			return !hostpath.WithinAny(dir, r.workspace) && (hostpath.Within(target, dir) || hostpath.Within(target, root))
		})
}

// addLibraries lets programs in the shared toolchains load the libraries beside
// them, which are otherwise mounted noexec.
func (r *reach) addLibraries(toolchains []string) {
	if len(toolchains) == 0 {
		return
	}
	toolchains = hostpath.Reals(toolchains)
	for _, path := range r.paths {
		if hostpath.IsInstalled(path) {
			continue
		}
		bin := filepath.Dir(hostpath.Real(path))
		if lib := filepath.Dir(bin) + "/lib"; filepath.Base(bin) == "bin" && hostpath.WithinAny(lib, toolchains) && hostpath.IsDir(lib) {
			r.add(lib)
		}
	}
}

func (r *reach) addWithPreset(program string) {
	path := r.addProgram(program)
	r.addShimUtilities(path)
	preset := presetFor(program)
	if path == "" || preset == nil || slices.Contains(r.expanded, preset) {
		return
	}
	r.expanded = append(r.expanded, preset)
	r.needs |= preset.needs
	r.runsBuilt = r.runsBuilt || preset.runsBuilt
	for name := range strings.FieldsSeq(preset.runs) {
		if !r.withheld[name] {
			r.addWithPreset(name)
		}
	}
	if preset.runsAllowed && !r.hasAllowed {
		r.hasAllowed = true
		for _, other := range r.policy.allowedPrograms(r.searchPath) {
			r.addWithPreset(other)
		}
	}
}

func (r *reach) addShimUtilities(path string) {
	m, _ := toolconfig.ManagerOf(filepath.Dir(path))
	if m == nil || !m.Scripts {
		return
	}
	for name := range strings.FieldsSeq(shimUtilities + " " + m.Name) {
		if !r.withheld[name] {
			r.addProgram(name)
		}
	}
}

// allowedPrograms returns the programs of the commands that need no consent,
// whatever their subcommand.
func (p *Policy) allowedPrograms(searchPath []string) (programs []string) {
	names := p.CommandNames()
	if len(p.CommandPatterns) > 0 {
		for _, dir := range searchPath {
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				names = append(names, entry.Name())
			}
		}
	}
	withheld := p.withheld()
	for _, name := range names {
		if command, found := p.Command(name); found && !withheld[name] && len(command.Words()) == 1 {
			programs = append(programs, command.Program)
		}
	}
	return programs
}
