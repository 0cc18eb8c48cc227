package stage

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// Bind has the changes at the paths applied together or not at all.
func (r *Review) Bind(names []string) {
	var group []*change
	for _, name := range names {
		if ch := r.byPath[name]; ch != nil {
			group = append(group, ch)
		}
	}
	r.groups = append(r.groups, group)
}

func (ch *change) isBlocked() bool { return ch.obstacle != nil }

// Spread refuses each change that needs, or belongs with, one that is refused.
func (r *Review) Spread() {
	if !slices.ContainsFunc(r.layers, func(c *comparison) bool { return slices.ContainsFunc(c.changes, (*change).isBlocked) }) {
		return
	}
	if !r.paired {
		r.paired = true
		r.bindReplacements()
		r.bindRenames()
	}
	for spreading := true; spreading; {
		spreading = false
		follow := func(ch, cause *change) {
			if ch.obstacle == nil {
				if ch.obstacle, spreading = cause.obstacle, true; !errors.Is(ch.obstacle, ErrCompanion) {
					ch.obstacle = fmt.Errorf("%w, %s", ErrCompanion, cause.path())
				}
			}
		}
		for _, group := range r.groups {
			if i := slices.IndexFunc(group, (*change).isBlocked); i >= 0 {
				for _, ch := range group {
					follow(ch, group[i])
				}
			}
		}
		// A new directory and what it holds need each other.
		filled, emptied := map[*change]bool{}, map[*change]*change{}
		for _, c := range r.layers {
			for _, ch := range c.changes {
				switch parent := r.byPath[path.Dir(ch.path())]; {
				case parent == nil || parent.from.isDir():
				case parent.isBlocked():
					follow(ch, parent)
				case ch.isBlocked():
					emptied[parent] = ch
				default:
					filled[parent] = true
				}
			}
		}
		for dir, cause := range emptied {
			if !filled[dir] {
				follow(dir, cause)
			}
		}
	}
}

// bindReplacements ties what a directory holds to the file that takes its place,
// and the reverse.
func (r *Review) bindReplacements() {
	for _, c := range r.layers {
		for i, ch := range c.changes {
			if ch.from.exists() && ch.to.exists() && ch.from.isDir() != ch.to.isDir() {
				end := i + 1
				for end < len(c.changes) && hostpath.Within(c.changes[end].name, ch.name) {
					end++
				}
				r.groups = append(r.groups, c.changes[i:end])
			}
		}
	}
}

// bindRenames ties the two sides of what may have been a rename. An overlay does
// not record those, so it goes by content, then by name, and then by overlayfs's
// mark on a file that came from the real tree.
func (r *Review) bindRenames() {
	var sources, targets []*change
	for _, c := range r.layers {
		for _, ch := range c.changes {
			if ch.from.hasContent() {
				sources = append(sources, ch)
			}
			if ch.to.hasContent() {
				targets = append(targets, ch)
			}
		}
	}
	matched := map[*change]bool{}
	pair := func(sourceKey, targetKey func(*change) string) {
		leaving, arriving := map[string][]*change{}, map[string][]*change{}
		for _, ch := range sources {
			key := sourceKey(ch)
			leaving[key] = append(leaving[key], ch)
		}
		for _, ch := range targets {
			if key := targetKey(ch); key != "" && leaving[key] != nil {
				arriving[key] = append(arriving[key], ch)
			}
		}
		for key, group := range arriving {
			group = append(group, leaving[key]...)
			r.groups = append(r.groups, group)
			for _, ch := range group {
				matched[ch] = true
			}
		}
	}
	pair(func(ch *change) string { return ch.in.live.digest(ch.name, ch.from) }, func(ch *change) string { return ch.in.staged.digest(ch.name, ch.to) })
	sources = slices.DeleteFunc(sources, func(ch *change) bool { return matched[ch] || ch.to.exists() })
	targets = slices.DeleteFunc(targets, func(ch *change) bool { return matched[ch] || ch.in.visited[ch.name].exists() })
	base := func(ch *change) string { return path.Base(ch.name) }
	pair(base, base)
	sources = slices.DeleteFunc(sources, func(ch *change) bool { return matched[ch] })
	targets = slices.DeleteFunc(targets, func(ch *change) bool { return matched[ch] || !ch.in.staged.isCopy(ch.name) })
	if len(targets) > 0 {
		r.groups = append(r.groups, slices.Concat(sources, targets))
	}
}

// digest tells files apart by their size and their start. It is "" for an empty
// or unreadable one.
func (t *tree) digest(name string, s state) string {
	content, err := t.content(name, s)
	if err != nil {
		return ""
	}
	defer func() { _ = content.Close() }()
	hash := sha256.New()
	if n, _ := io.CopyN(hash, content, 64<<10); n == 0 {
		return ""
	}
	return fmt.Sprint(s.size, string(hash.Sum(nil)))
}
