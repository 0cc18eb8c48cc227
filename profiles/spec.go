package profiles

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
)

// Spec returns the sandbox that command runs in. It decides nothing about the
// command's arguments or permission, and command need not be one of the
// policy's own.
//
// The working directory dir must be a real path. Empty, it is the first root,
// or with no roots the empty home. One outside the roots and grants is shared
// read-only, so check it first.
//
// The result's slices are the caller's to append to, and its Env is never nil.
// The limits are in PreferredLimits. Spec looks at the file system, and may
// create a cache there: call it for each run.
func (p *Policy) Spec(command Command, dir string) (nsjail.Spec, error) {
	limits, err := p.Limits(command)
	if err != nil {
		return nsjail.Spec{}, err
	}
	if dir == "" && len(p.Roots) > 0 {
		dir = p.Roots[0]
	}
	spec := nsjail.Spec{
		Dir:             dir,
		NamedOnly:       true,
		ReadOnly:        slices.Concat(p.ReadOnly, command.ReadOnly),
		Writable:        slices.Concat(p.Writable, command.Writable),
		Hidden:          slices.Concat(p.Hidden, command.Hidden),
		Sockets:         slices.Concat(p.Sockets, command.Sockets),
		Protected:       slices.Clone(p.Protected),
		SearchPath:      p.searchPath(),
		PreferredLimits: limits,
	}
	if command.Effect == Write {
		spec.Writable = append(spec.Writable, p.Roots...)
	} else {
		spec.ReadOnly = append(spec.ReadOnly, p.Roots...)
	}
	if dir != "" && !hostpath.WithinAny(dir, spec.ReadOnly) && !hostpath.WithinAny(dir, spec.Writable) {
		spec.ReadOnly = append(spec.ReadOnly, dir)
	}
	if p.AuditLogDir != "" {
		spec.Protected = append(spec.Protected, p.AuditLogDir)
	}
	if err := p.grantNetwork(&spec, command); err != nil {
		return nsjail.Spec{}, err
	}
	workspace := p.workspace()
	for _, path := range slices.Concat(spec.ReadOnly, spec.Writable, spec.Sockets) {
		if err := checkNotSteered(path, workspace); err != nil {
			return nsjail.Spec{}, err
		}
	}
	spec.Env = appendEnv(p.baseEnv(spec.SearchPath), slices.Concat(p.Env, command.Env))
	p.grantPrograms(&spec, command, workspace)
	return spec, nil
}

// grantPrograms sets what may be executed, and shares what that needs.
func (p *Policy) grantPrograms(spec *nsjail.Spec, command Command, workspace []string) {
	reach := p.reachOf(command, spec.SearchPath, workspace)
	if p.Source == Unconfigured {
		reach.needs = 0 // the caller chose the program, and must not choose grants with it
	}
	built := slices.Concat(p.Roots, spec.Writable, []string{"/tmp"})
	g := newGranter(spec, workspace)
	owner := cacheOwner{readOnly: command.Effect != Write}
	if i := slices.IndexFunc(p.Roots, func(root string) bool { return hostpath.Within(spec.Dir, root) }); i >= 0 {
		owner.project = p.Roots[i]
	}
	granted := len(spec.ReadOnly)
	g.grant(reach.needs, spec.SearchPath, owner)
	reach.addLibraries(spec.ReadOnly[granted:])

	// A program that is named by path may lie outside all that is shared.
	if path := cmp.Or(command.Program, command.Name); !hostpath.WithinAny(path, spec.SearchPath) && hostpath.IsProgram(path) {
		g.share(path)
	}

	if command.MayRunAny {
		return
	}
	if reach.runsBuilt {
		for _, dir := range append(built, g.cache) {
			if dir != "" {
				reach.add(dir)
			}
		}
	}
	spec.AllowExec, spec.AllowExecBestEffort = reach.paths, command.MayRun == nil
}

// LookPath returns the path of a command's program in the program directories.
// A relative path is returned as it is, for the working directory to decide.
func (p *Policy) LookPath(command Command) (string, error) {
	program := cmp.Or(command.Program, command.Name)
	if strings.Contains(program, "/") && !filepath.IsAbs(program) {
		return program, nil
	}
	if path := findProgram(program, p.searchPath()); path != "" {
		return path, nil
	}
	if filepath.IsAbs(program) {
		return "", fmt.Errorf("program %s: %w", program, nsjail.ErrNotFound)
	}
	return "", fmt.Errorf("program %s: %w in %s", program, nsjail.ErrNotFound, strings.Join(p.searchPath(), ":"))
}

func (p *Policy) searchPath() []string {
	if p.ProgramDirectories == nil {
		return pathDirectories(os.Getenv("PATH"))
	}
	return slices.Clone(p.ProgramDirectories)
}

func (p *Policy) grantNetwork(spec *nsjail.Spec, command Command) error {
	switch {
	case command.Net == HostNetwork:
		spec.HostNetwork = true
	case command.Net == NoNetwork:
		spec.AllowHosts = slices.Clone(command.AllowedHosts)
	case command.Net != "":
		return fmt.Errorf("unknown network %q: use none or host", command.Net)
	case p.Net == HostNetwork && len(command.AllowedHosts) == 0:
		spec.HostNetwork = true
	default:
		spec.AllowHosts = slices.Concat(p.AllowedHosts, command.AllowedHosts)
	}
	return nil
}

// baseEnv is the environment before presets and grants: the one that each
// source's own server gave its commands.
func (p *Policy) baseEnv(searchPath []string) []string {
	path := "PATH=" + strings.Join(searchPath, ":")
	switch p.Source {
	case ShellServer:
		return []string{path}
	case MacShell:
		return []string{path, "LC_ALL=C"}
	}
	return append(nsjail.DefaultEnv(), path)
}

// appendEnv adds NAME=VALUE entries, and for a bare NAME the process's value.
func appendEnv(env, entries []string) []string {
	for _, entry := range entries {
		if strings.Contains(entry, "=") {
			env = append(env, entry)
		} else if value, set := os.LookupEnv(entry); set {
			env = append(env, entry+"="+value)
		}
	}
	return env
}
