package guard

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

const (
	// planLifetime is how long a program that was just installed can go unseen.
	planLifetime = 2 * time.Second
	maxPlans     = 256
)

// A plan is what calls of one rule in one directory have in common. Making it
// searches the program directories, so it is kept for a moment. Its slices are
// shared: copy before appending.
type plan struct {
	path string
	spec nsjail.Spec
	made time.Time
}

type planKey struct {
	rule *rule
	dir  string
}

type planCache struct {
	mu    sync.Mutex
	plans map[planKey]*plan
}

func (c *planCache) get(key planKey) *plan {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.plans[key]; p != nil && time.Since(p.made) < planLifetime {
		return p
	}
	return nil
}

func (c *planCache) put(key planKey, p *plan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.plans == nil || len(c.plans) >= maxPlans {
		c.plans = map[planKey]*plan{}
	}
	c.plans[key] = p
}

func (e *engine) planFor(r *rule, dir string) (*plan, error) {
	key := planKey{r, dir}
	if p := e.plans.get(key); p != nil {
		return p, nil
	}
	path, err := e.policy.LookPath(r.command)
	if err != nil {
		return nil, err
	}
	if err := e.checkProgram(r.command, path); err != nil {
		return nil, err
	}
	// Spec would share a directory outside the roots, which is for scope to allow.
	specDir := dir
	if !withinAny(dir, e.policy.Roots) {
		specDir = ""
	}
	spec, err := e.policy.Spec(r.command, specDir)
	if err != nil {
		return nil, err
	}
	spec.Dir, spec.PreferredLimits = dir, r.tighten(spec.PreferredLimits)
	p := &plan{path, spec, time.Now()}
	e.plans.put(key, p)
	return p, nil
}

// checkProgram keeps a file that a command wrote in the roots from standing in
// for an allowed program, and so gaining that program's grants.
func (e *engine) checkProgram(command profiles.Command, path string) error {
	real, err := filepath.EvalSymlinks(path)
	inRoots := withinAny(path, e.policy.Roots) || err == nil && withinAny(real, e.policy.Roots)
	if e.policy.Source == profiles.MacShell && (inRoots || !filepath.IsAbs(path)) {
		return refuse(NotAllowed, path, "the program %s lies inside the roots, where a command could replace it; move it to one of the programDirectories", path)
	}
	if !inRoots || strings.Contains(command.Program, "/") || !e.anyCommandWrites() {
		return nil
	}
	elsewhere := *e.policy
	elsewhere.ProgramDirectories = slices.DeleteFunc(slices.Clone(e.policy.ProgramDirectories), func(dir string) bool { return withinAny(dir, e.policy.Roots) })
	if shadowed, err := elsewhere.LookPath(command); err == nil && shadowed != path {
		return refuse(NotAllowed, path, "%s lies inside the roots, where a command could have written it, and hides %s; allow the one you mean by its path", path, shadowed)
	}
	return nil
}

func (e *engine) anyCommandWrites() bool {
	for _, r := range e.listed {
		if r.command.Effect == profiles.Write {
			return true
		}
	}
	return len(e.policy.CommandPatterns) > 0
}
