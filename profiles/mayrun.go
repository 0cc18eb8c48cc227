package profiles

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A reach is what a command and its descendants may execute, and what those
// programs need.
type reach struct {
	policy     *Policy
	searchPath []string

	paths     []string
	needs     needs
	runsBuilt bool

	expanded   []*preset
	hasAllowed bool
}

func (p *Policy) reachOf(command Command, searchPath []string) *reach {
	r := &reach{policy: p, searchPath: searchPath, paths: []string{}}
	program := cmp.Or(command.Program, command.Name)
	switch {
	case command.MayRunAny:
		r.needs = needsAll
	case command.MayRun != nil:
		// What was written out is all, but for each program's own parts.
		for _, entry := range append([]string{program}, command.MayRun...) {
			if filepath.IsAbs(entry) && isDir(entry) {
				r.add(entry)
			} else if preset := presetFor(entry); r.addProgram(entry) != "" && preset != nil {
				r.needs |= preset.needs
			}
		}
	case presetFor(program) != nil:
		r.addWithPreset(program)
	default:
		// Without their presets, or allowing make would let find -exec run rm.
		r.addShimUtilities(r.addProgram(program))
		for _, other := range p.allowedPrograms(searchPath) {
			r.addProgram(other)
		}
	}
	return r
}

func (r *reach) add(path string) {
	if !slices.Contains(r.paths, path) {
		r.paths = append(r.paths, path)
	}
}

// addProgram adds a program with its parts and returns its path, or "" if it is
// not installed.
func (r *reach) addProgram(program string) string {
	path := findProgram(program, r.searchPath)
	if path == "" || slices.Contains(r.paths, path) {
		return path
	}
	r.add(path)
	if manager := versionManager(filepath.Dir(path)); manager != "" {
		r.add(manager)
	}
	preset := presetFor(program)
	if preset == nil || (len(preset.parts) == 0 && preset.needs&needsRust == 0) {
		return path
	}
	prefix := filepath.Dir(filepath.Dir(realPath(path)))
	for _, part := range preset.parts {
		// A program that lies in /usr/bin does not own that directory.
		if part = filepath.Join(prefix, part); exists(part) && !slices.Contains(systemProgramDirectories(), part) {
			r.add(part)
		}
	}
	if toolchains := under(rustupHome(), "toolchains"); preset.needs&needsRust != 0 && isDir(toolchains) {
		r.add(toolchains)
	}
	return path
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
		if !r.policy.withholds(name) {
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
	if versionManager(filepath.Dir(path)) == "" {
		return
	}
	for name := range strings.FieldsSeq(shimUtilities) {
		if !r.policy.withholds(name) {
			r.addProgram(name)
		}
	}
}

// withholds reports whether the policy denies a command or asks before it, which
// no preset overrules.
func (p *Policy) withholds(name string) bool {
	command, found := p.Command(name)
	return found && command.Permission != Allow
}

// allowedPrograms returns the programs of the commands that need no consent.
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
	for _, name := range names {
		if command, found := p.Command(name); found && command.Permission == Allow {
			programs = append(programs, command.Program)
		}
	}
	return programs
}
