package nsjail

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/homes"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/workspace"
)

// noteGaps reports what the survey could not guard.
func (s *sandbox) noteGaps() {
	if survey := s.view.Survey; gapOf(survey) != "" {
		s.missing[missingProtectedPaths], s.gapsAreKnown = gapOf(survey), survey.Known && survey.Aliased == ""
	}
}

func gapOf(survey *workspace.Survey) string {
	switch {
	case survey.Aliased != "":
		return survey.Aliased + " has another hard link, through which it may be written; replace it with a copy"
	case survey.Unsearched != "":
		return fmt.Sprintf("only the first %d directories of %s were searched for those that git does not track; share less", workspace.SearchDirectories, survey.Unsearched)
	case survey.Unmounted != "":
		return "there are too many to mount, so " + survey.Unmounted + " and those after it are only put back when the command ends; share less"
	}
	return ""
}

func (c *call) beginWorkspace() {
	if s := c.sandbox; s.stage == nil {
		run, lease := s.view.Survey.Begin(workspace.Sandbox{Init: s.init.Pid(), Mounted: s.has(Namespaces), Store: s.store}), c.lease
		c.run, s.finishWorkspace = run, func() []workspace.Finding {
			c.keepCopies(s)
			return run.Finish(lease.unchanged())
		}
	}
}

// keepCopies takes to the home the private copies that are to last there.
func (c *call) keepCopies(s *sandbox) {
	for _, file := range c.layout.view.Kept {
		if place := s.view.CopyOf(file); place != "" && s.store >= 0 {
			homes.Keep(s.view.LastingHome, file, c.layout.kept[file], fmt.Sprint("/proc/self/fd/", s.store), place)
		}
	}
}

// flag tells the user about a protected path, once.
func (c *call) flag(path, what string) {
	if !slices.ContainsFunc(c.report.Denials, func(d Denial) bool { return d.Target == path }) {
		c.report.Denials = append(c.report.Denials, Denial{Kind: DeniedProtected, Target: path, Hint: what})
	}
}

func (c *call) flagMovedAside(path string) {
	c.flag(path, "appeared during the run and would redirect git outside the sandbox, so it was renamed to end in .blocked-*; rename it back if you trust it")
}

// reportWorkspace names what was held back, and what was lost of the paths that
// init found in the private directories.
func (c *call) reportWorkspace(found string) {
	s := c.sandbox
	for _, finding := range s.findings {
		d := Denial{Kind: DeniedProtected, Target: finding.Path}
		if finding.Held != "" {
			d.Want = Want{Access: denial.Accept, Value: finding.Held}
		}
		c.deny(d, finding.What)
	}
	const most = 5
	var lost []string
	for name := range strings.SplitSeq(found, "\x00") {
		if rest, moved := strings.CutPrefix(name, s.scratch+"/home/"); moved && s.scratch != "" {
			name = path.Join(s.view.Home, rest)
		}
		if name != "" && !s.view.Furnishes(name) && !c.isScratch(name) {
			lost = append(lost, name)
		}
	}
	slices.Sort(lost)
	for i, name := range lost[:min(len(lost), most)] {
		reason := "was written in a directory of the sandbox's own, and is gone"
		if i == most-1 && len(lost) > most {
			reason += fmt.Sprintf(", as are %d more", len(lost)-most)
		}
		c.deny(Denial{Kind: DeniedWrite, Target: name, Want: Want{Access: denial.Write, Value: hostpath.ExistingPart(name)}}, reason)
	}
}

// isScratch reports a file that its writer would not expect to last: a tool's
// dotfile in the home, or one in /tmp that no argument reaches from the workspace.
func (c *call) isScratch(name string) bool {
	if home := c.sandbox.view.Home; strings.HasPrefix(name, home+"/.") {
		return true
	}
	dir, base := path.Split(name)
	return (dir == "/tmp/" || dir == "/dev/shm/") && !slices.ContainsFunc(c.args, func(arg string) bool { return strings.Contains(arg, "../"+base) })
}
