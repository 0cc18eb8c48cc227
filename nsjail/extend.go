package nsjail

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/internal/workspace"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/proxy"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

// An Extension is what a command is granted while it runs, as in a [Spec].
type Extension struct {
	ReadOnly, Writable, AllowHosts []string
	// Hidden paths count only within the paths that are shared here.
	Hidden []string
}

// An extension is a writable path that was added, with a gate of its own.
type extension struct {
	run    *workspace.Run
	vacate func()
}

// Extend grants a started command more, at once, and returns what the user should
// know of that. All is checked before any of it is granted. It returns
// os.ErrProcessDone if the command has ended.
func (c *Cmd) Extend(more Extension) (notes []string, err error) {
	if c.call == nil {
		return nil, errNotStarted
	}
	return c.call.extend(more)
}

// Refusals returns what a started command seems to have been refused so far, with
// advise in the place of [Cmd.Advise].
func (c *Cmd) Refusals(advise func(Want) string) []Denial {
	if c.call == nil {
		return nil
	}
	c.call.extending.Lock()
	defer c.call.extending.Unlock()
	if c.call.over {
		return nil
	}
	facts := c.call.facts(c.call.streams.messages())
	facts.Args = nil // they explain only a failure
	return withGuesses(c.call.refusedHosts(advise), facts, advise)
}

func (c *call) extend(more Extension) (notes []string, err error) {
	c.extending.Lock()
	defer c.extending.Unlock()
	s := c.sandbox
	switch {
	case c.over:
		return nil, os.ErrProcessDone
	case !s.has(Namespaces):
		return nil, fmt.Errorf("a later grant %w without namespaces", ErrUnenforceable)
	case c.cmd.HostNetwork:
		more.AllowHosts = nil // it reaches them all
	}
	if err := proxy.Check(more.AllowHosts); err != nil {
		return nil, err
	}
	planned, err := c.planExtensions(more)
	if err != nil {
		return nil, err
	}
	detach := launch.DetachedMount
	if c.layout.lendsRoot {
		detach = launch.LentMount
	}
	trees := make([]int, len(planned))
	for i, e := range planned {
		if trees[i], err = detach(e.Path, e.Attr); err != nil {
			return nil, fmt.Errorf("share %s: %w", e.Path, err)
		}
		defer kernel.CloseAll(trees[i])
	}
	for i, e := range planned {
		if err := c.graft(e, trees[i]); err != nil {
			return notes, fmt.Errorf("share %s: %w", e.Path, err)
		}
		defer func() {
			if err != nil {
				err = fmt.Errorf("%w; %s is shared all the same", err, e.Path)
			}
		}()
		if e.Place != e.Path {
			notes = append(notes, fmt.Sprintf("inside, %s is a link to %s, as Landlock's rules cannot be widened", e.Path, e.Place))
		}
		if gap := gapOf(e.Part.Survey); gap != "" {
			notes = append(notes, "protected paths: "+gap)
		}
	}
	if len(more.AllowHosts) > 0 {
		err = c.network.allow(s, c.cmd, more.AllowHosts)
	}
	return notes, err
}

func (c *call) planExtensions(more Extension) (planned []*view.Extension, err error) {
	s, request := c.sandbox, c.layout.view
	v := s.view
	request.Hidden = slices.Concat(request.Hidden, c.hiddenLater, more.Hidden)
	if s.stage != nil {
		request.Hidden = append(request.Hidden, s.stage.Dir())
	}
	// Sorted, so that a path comes before those in it.
	for _, name := range slices.Sorted(slices.Values(slices.Concat(more.ReadOnly, more.Writable))) {
		access := view.Writable
		if slices.Contains(more.ReadOnly, name) {
			access = view.ReadOnly
		}
		e, err := v.Extend(&request, name, access, s.has(Landlock))
		switch {
		case err != nil:
		case e == nil:
			continue
		case access == view.Writable && s.stage != nil:
			err = errors.New("a stage has only the paths that it began with")
		case access == view.Writable && c.layout.runsAsRoot() && !s.refusesSetuid:
			err = errors.New("root's command began with nothing writable, and so could make set-user-ID files")
		case access == view.Writable && c.cmd.Nested && len(e.Part.Grants()) > 1:
			err = errors.New("it holds protected or hidden paths, which could be renamed from the sandboxes that the command has made")
		}
		if err != nil {
			return nil, fmt.Errorf("%s cannot be shared with a command that is running: %w", name, err)
		}
		planned, v = append(planned, e), e.Whole
	}
	c.hiddenLater = append(c.hiddenLater, more.Hidden...)
	return planned, nil
}

func (c *call) graft(e *view.Extension, tree int) error {
	s := c.sandbox
	if e.Reach != nil {
		c.extensions = append(c.extensions, extension{e.Reach.Begin(workspace.Sandbox{Init: s.init.Pid(), Store: -1}), func() {}})
	}
	if e.Part.Writes() {
		vacate, err := workspace.Reserve(e.Part.Vacant, s.init.Pid())
		if err != nil {
			return err
		}
		c.extensions = append(c.extensions, extension{e.Part.Survey.Begin(workspace.Sandbox{Init: s.init.Pid(), Mounted: true, Store: -1}), vacate})
	}
	if err := s.init.Extend(&e.Plan, tree); err != nil {
		return err
	}
	s.view = e.Whole
	return nil
}

func (c *call) finishExtensions() {
	for _, e := range c.extensions {
		e.vacate()
		c.sandbox.findings = append(c.sandbox.findings, e.run.Finish(false)...)
	}
}
