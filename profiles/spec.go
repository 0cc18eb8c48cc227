package profiles

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/nsjail"
)

// Grant returns all that the policy grants command, which need not be one of its own.
func (p *Policy) Grant(command Command) Grant {
	g := p.written(command)
	g.NamedOnly = true
	g.site = &site{
		roots: p.Roots, writes: command.Effect == Write, workspace: p.workspace(), protected: p.Protected,
		searchPath: p.searchPath(), env: p.Habits().env, policy: p, command: command,
	}
	g.site.ceiling, _ = p.limitsOf(g) // Resolve refuses an unknown profile
	if p.AuditLogDir != "" {
		g.site.protected = append(slices.Clip(p.Protected), p.AuditLogDir)
	}
	return Merge(g, p.beside)
}

// written returns what the policy's own keys say of command.
func (p *Policy) written(command Command) Grant {
	own := Grant{Programs: command.MayRun, AnyProgram: command.MayRunAny}
	top, from := p.Grants, p.origin()
	top.from, command.from, own.from = from, from, from
	g := Merge(top, command.Grants, own)
	if g.from = from; g.Net == HostNetwork {
		g.AllowedHosts = nil
	}
	return g
}

func (p *Policy) origin() origin { return origin{name: cmp.Or(p.file(), p.Origin, string(p.Source))} }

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
	spec, err := Resolve(p.Grant(command), Call{Program: cmp.Or(command.Program, command.Name), Dir: dir})
	if provision := spec.Provision; provision != nil {
		spec.Provision = nil
		err = provision(&spec)
	}
	return spec, err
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
