package profiles

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
	"golang.org/x/sys/unix"
)

// A Call is what one run adds to a [Grant].
type Call struct {
	// Program is the command's name or path.
	Program string
	// Dir is the working directory. Empty, it is a policy's first root, or else
	// the process's own.
	Dir string
	// Project, unless empty, is the directory whose grants these are, where that is
	// not simply the repository that Dir is in.
	Project string
	// Stage, unless empty, receives the writes.
	Stage string
}

// Resolve returns the sandbox that g describes on this host, and changes nothing.
// What must first be made, such as a cache, is left to the Spec's Provision.
func Resolve(g Grant, call Call) (_ nsjail.Spec, err error) {
	if g.with != nil {
		if g, err = Include(g, ""); err != nil {
			return nsjail.Spec{}, err
		}
	}
	s := cmp.Or(g.site, &site{})
	spec := nsjail.Spec{
		Dir: call.Dir, Stage: call.Stage, NamedOnly: g.NamedOnly,
		ReadOnly: g.present(denial.Read, g.ReadOnly), Writable: g.present(denial.Write, g.Writable),
		Hidden: g.present(denial.Unhide, g.Hidden), Sockets: g.present(denial.Socket, g.Sockets), Devices: g.present(denial.Device, g.Devices),
		Protected: slices.Clone(s.protected), SearchPath: s.searchPath, Env: g.environment(s), User: g.User,
		HostNetwork: g.Net == HostNetwork, Publish: slices.Clone(g.Publish),
		Limits: g.Limits, Require: slices.Clone(g.Require), Nested: g.Nested,
	}
	if g.Net != "" && g.Net != NoNetwork && g.Net != HostNetwork {
		return nsjail.Spec{}, fmt.Errorf("unknown network %q: use none or host", g.Net)
	}
	if err := g.addHosts(&spec); err != nil {
		return nsjail.Spec{}, err
	}
	if spec.PreferredLimits, err = g.limits(); err != nil {
		return nsjail.Spec{}, err
	}
	if err := g.addFilter(&spec); err != nil {
		return nsjail.Spec{}, err
	}
	if err := g.checkStoredPaths(&spec); err != nil {
		return nsjail.Spec{}, err
	}
	if err := g.hideMatches(&spec, s); err != nil {
		return nsjail.Spec{}, err
	}
	granter, err := s.enter(&spec, g.Cache)
	if err != nil {
		return nsjail.Spec{}, err
	}
	granter.asks = g.Ask
	if err := granter.grantPrograms(&g, call.Program); err != nil {
		return nsjail.Spec{}, err
	}
	if err := g.addHome(&spec, cmp.Or(call.Project, granter.owner.project, spec.Dir)); err != nil {
		return nsjail.Spec{}, err
	}
	if granter.pending != nil {
		spec.Provision = granter.provision
	}
	return spec, nil
}

// present leaves out the paths that may be missing, and are.
func (g *Grant) present(access denial.Access, paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		if !g.originOf(fieldFor(access), path).lenient {
			return false
		}
		// What cannot be looked at just now must still be hidden, or fail.
		_, err := os.Stat(path)
		return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)
	})
}

func (g *Grant) environment(s *site) []string {
	env := []string{}
	if s.env == nil {
		env = nsjail.DefaultEnv()
	}
	if s.searchPath != nil {
		env = append(env, "PATH="+strings.Join(s.searchPath, ":"))
	}
	env = append(env, s.env...)
	if g.AllEnv {
		env = append(env, os.Environ()...)
	}
	for _, entry := range g.Env {
		if strings.Contains(entry, "=") {
			env = append(env, entry)
		} else if value, set := os.LookupEnv(entry); set {
			env = append(env, entry+"="+value)
		}
	}
	return env
}

// enter chooses the working directory, and shares the roots.
func (s *site) enter(spec *nsjail.Spec, cache string) (*granter, error) {
	if s.policy == nil {
		if spec.NamedOnly && spec.Dir == "" {
			if here, _ := unix.Getwd(); hostpath.WithinAny(here, hostpath.Reals(slices.Concat(spec.ReadOnly, spec.Writable))) {
				spec.Dir = here
			}
		}
		return granterInPlace(spec, cache), nil
	}
	if spec.Dir == "" && len(s.roots) > 0 {
		spec.Dir = s.roots[0]
	}
	if s.writes {
		spec.Writable = append(spec.Writable, s.roots...)
	} else {
		spec.ReadOnly = append(spec.ReadOnly, s.roots...)
	}
	if spec.Dir != "" && !hostpath.WithinAny(spec.Dir, slices.Concat(spec.ReadOnly, spec.Writable)) {
		spec.ReadOnly = append(spec.ReadOnly, spec.Dir)
	}
	for _, path := range slices.Concat(spec.ReadOnly, spec.Writable, spec.Sockets, spec.Devices) {
		if err := checkNotSteered(path, s.workspace); err != nil {
			return nil, err
		}
	}
	g := newGranter(spec, s.workspace)
	g.owner = cacheOwner{name: cache, user: s.policy.people.user, readOnly: !s.writes}
	if i := slices.IndexFunc(s.roots, func(root string) bool { return hostpath.Within(spec.Dir, root) }); i >= 0 {
		g.owner.project = s.roots[i]
	}
	return g, nil
}

// grantPrograms sets what may be executed, and shares what that needs.
func (g *granter) grantPrograms(grant *Grant, program string) error {
	spec := g.spec
	reach, err := reachOf(grant, program, g.searchPath)
	if err != nil {
		return err
	}
	granted := len(spec.ReadOnly)
	g.grant(reach.needs)
	reach.addLibraries(spec.ReadOnly[granted:])
	if reach.runsBuilt {
		for _, dir := range slices.Concat(grant.site.roots, spec.Writable, []string{"/tmp"}, spec.Caches) {
			reach.add(dir)
		}
	}
	spec.AllowExec, spec.AllowExecBestEffort = reach.paths, reach.paths != nil && grant.Programs == nil
	// A policy's program that is named by path may lie outside all that is shared.
	if grant.site != nil && !hostpath.WithinAny(program, g.searchPath) && hostpath.IsProgram(program) {
		g.share(program)
	}
	return nil
}
