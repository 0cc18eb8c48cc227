package workspace

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/stage"
)

// Held stages are removed when they are this old, or beyond this many.
const (
	heldLife = 30 * 24 * time.Hour
	maxHeld  = 50
)

// maxNamed is how many files of one directory are named one by one.
const maxNamed = 3

// hold puts what the gate refused in a stage, and says so.
func (r *Run) hold() {
	for len(r.holds) > 0 {
		// A stage has one content for each path.
		var batch, rest []verdict
		taken := map[string]bool{}
		for _, v := range r.holds {
			if taken[v.name] {
				rest = append(rest, v)
			} else {
				batch, taken[v.name] = append(batch, v), true
			}
		}
		r.holds = rest
		dir, err := r.writeHeld(batch)
		instead := "it is kept with a name that ends in .blocked-*"
		for i := 0; err != nil && i < len(batch); i++ {
			if r.keepBeside(batch[i]) != nil {
				instead = "it may be lost"
			}
		}
		for _, f := range r.describe(batch) {
			if f.Held = dir; err != nil {
				f.Held, f.What = "", f.What+", but no stage could be made ("+err.Error()+"), so "+instead
			}
			r.findings = append(r.findings, f)
		}
	}
}

// writeHeld names a stage after its content, so that a command which does the same
// each time leaves one.
func (r *Run) writeHeld(batch []verdict) (string, error) {
	var files []stage.File
	var all strings.Builder
	for _, v := range batch {
		files = append(files, stage.File{Root: r.before.scope.rootOf(v.name), Path: v.name, Mode: v.held.mode, Text: v.held.text})
		all.WriteString(consent(v.name, v.held))
	}
	dir, err := statePath("held", hostpath.Digest(all.String())[:12])
	if err != nil {
		return "", err
	}
	sweep(hostpath.Parent(dir), heldLife, maxHeld-1)
	fresh, err := os.MkdirTemp(hostpath.Parent(dir), "new-")
	if err != nil {
		return "", err
	}
	defer func() { _ = hostpath.RemoveAll(fresh) }()
	if err := stage.Create(fresh, files); err != nil {
		return "", err
	}
	if _ = hostpath.RemoveAll(dir); os.Rename(fresh, dir) != nil && !hostpath.IsDir(dir) { // another run may hold the same
		return "", fmt.Errorf("%s cannot be replaced", dir)
	}
	return dir, nil
}

func (r *Run) describe(batch []verdict) (findings []Finding) {
	groupOf := func(v verdict) string {
		if guard := r.before.guardOver(v.name); guard != nil {
			return guard.Path
		}
		return hostpath.Parent(v.name)
	}
	sizes := map[string]int{}
	for _, v := range batch {
		sizes[groupOf(v)]++
	}
	const reason = ", as programs outside the sandbox could run it"
	for _, v := range batch {
		f := Finding{Path: v.name, What: "new content is held back" + reason}
		switch group := groupOf(v); {
		case v.why != "" && v.what != "":
			f.What = v.why + ", so " + v.what + " is held back"
		case v.why != "":
			f.What = v.why + "; that version is held"
		case v.what != "":
			f.What = v.what + " is held back, as it could make git run a program outside the sandbox"
		case sizes[group] > maxNamed:
			f = Finding{Path: group, What: fmt.Sprintf("new content for %d files in it is held back%s", sizes[group], reason)}
		case v.held.mode == 0:
			f.What = "is protected, so its deletion is held back"
		}
		if !slices.Contains(findings, f) {
			findings = append(findings, f)
		}
	}
	return findings
}

// HeldStages returns the stages that wait for the user.
func HeldStages() (dirs []string) {
	if held, err := statePath("held", ""); err == nil {
		sweep(held, heldLife, maxHeld)
		entries, _ := os.ReadDir(held)
		for _, entry := range entries {
			dirs = append(dirs, hostpath.Child(held, entry.Name()))
		}
	}
	return dirs
}

func isHeldStage(dir string) bool {
	return path.Base(hostpath.Parent(dir)) == "held" && slices.Contains(hostpath.Reals(HeldStages()), dir)
}
