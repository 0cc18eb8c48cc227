package workspace

import (
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// A gate judges what differs between two surveys. It changes nothing of the
// workspace.
type gate struct {
	before, after *Survey
	// mounted says that the guards of the first survey stood in between.
	mounted bool
	// accompanied are the git directories where another run was going at the start,
	// whose commits are not yet in the ledger.
	accompanied []string
	// settled has later knowledge of what a file held at the start.
	settled   func(name string) (content, bool)
	histories map[string]*history
}

// A verdict is on a file that must not stay as it is.
type verdict struct {
	name       string
	keep, held content
	// what names the part that is held, if it is not the whole.
	what string
	// why replaces the usual reason for holding it.
	why string
	// opaque marks a file that cannot be read, and so has no content to hold.
	opaque bool
}

func (g *gate) close() {
	for _, h := range g.histories {
		h.close()
	}
}

// history returns that of a repository of either survey. One that is new has none.
func (g *gate) history(repo *repository) *history {
	dir := repo.common.dir
	if g.histories[dir] == nil {
		survey := g.before
		if survey.repositories[dir] == nil {
			survey = g.after
		}
		repo = survey.repositories[dir]
		h := &history{ledger: openLedger(survey.files.records[dir].stamp), repo: repo, commits: map[string]*commit{}}
		if survey == g.before && !slices.Contains(g.accompanied, dir) {
			h.add(byUser, survey.tips(repo)...)
		}
		if g.histories == nil {
			g.histories = map[string]*history{}
		}
		g.histories[dir] = h
	}
	return g.histories[dir]
}

// recordTips puts down to a run every ref that has moved.
func (g *gate) recordTips() {
	for dir, repo := range g.after.repositories {
		tips := g.after.tips(repo)
		if old := g.before.repositories[dir]; len(tips) > 0 && (old == nil || !slices.Equal(tips, g.before.tips(old))) {
			g.history(repo).add(byRun, tips...)
		}
	}
}

// passes reports a change to a protected file that only brings back what the user
// has had there. A deletion must be git's own, and of nothing else.
func (g *gate) passes(name string, base, next content) bool {
	if next.mode == 0 && (g.isLeftOut(name, base) || g.wentWithItsTree(name, base)) {
		return true
	}
	repo, top := g.after.repositoryOf(name)
	if repo == nil || next.mode != 0 && !next.isRegular() && !g.isLinkToOwnProgram(name, next) {
		return false
	}
	h, inner := g.history(repo), relative(name, top)
	if next.mode == 0 {
		return repo.versionOf(inner) == gitdata.Version{} && h.has(inner, base) && h.lacks(inner, g.after.tips(repo.common))
	}
	return h.has(inner, next)
}

// isLinkToOwnProgram reports a link whose target the gate judges, as git would run it,
// and will not then have to take from the user.
func (g *gate) isLinkToOwnProgram(name string, link content) bool {
	if link.mode&unix.S_IFMT != unix.S_IFLNK || !hostpath.WithinAny(name, g.after.sought) {
		return false
	}
	to := g.after.files.resolve(hostpath.Parent(name), link.text)
	target, readable := g.after.files.content(to.path)
	_, wasItem := g.before.items[to.path]
	return !to.lost && len(to.links) == 0 && readable && target.isRegular() && (wasItem || g.passes(to.path, content{}, target))
}

// consentTo notes that the user has had a content, as for "git stash pop".
func (g *gate) consentTo(name string, c content) {
	if repo, top := g.after.repositoryOf(name); repo != nil && c.isRegular() {
		g.history(repo).add(byConsent, consent(relative(name, top), c))
	}
}

// verdicts returns those on the first kind of item that has any, since setting
// them right changes which files are of the later kinds.
func (g *gate) verdicts(skip map[string]bool) (found []verdict) {
	items := maps.Clone(g.after.items)
	for name, old := range g.before.items {
		if _, still := items[name]; !still && g.isMissed(name, old) {
			items[name] = item{old.kind, g.after.repositories[hostpath.Parent(name)]}
		}
	}
	first := program
	for _, name := range slices.Sorted(maps.Keys(items)) {
		it := items[name]
		if skip[name] || it.kind > first {
			continue
		}
		if v, faulted := g.judge(name, it); faulted {
			if it.kind < first {
				first, found = it.kind, nil
			}
			found = append(found, v)
		}
	}
	// Once a link has gone, an older file that it led to may be nothing to git.
	isLink := func(v verdict) bool { return g.after.files.look(v.name).isLink() }
	if slices.ContainsFunc(found, isLink) {
		return slices.DeleteFunc(found, func(v verdict) bool {
			file := g.after.files.look(v.name)
			return file.isRegular() && g.before.files.postdates(file.stamp)
		})
	}
	return found
}

// isMissed reports a hook or configuration that has gone from a place that has not.
func (g *gate) isMissed(name string, old item) bool {
	dir := hostpath.Parent(name)
	if old.kind != config && old.kind != program || g.after.files.look(name).exists() || g.after.files.resolve("/", dir).path != dir {
		return false
	}
	if old.kind == config {
		return path.Base(name) == "config" && g.after.repositories[dir] != nil && g.after.files.look(dir+"/HEAD").exists()
	}
	return g.after.files.look(dir).isDir()
}

// base returns what an item held at the start, and whether it was one.
func (g *gate) base(name string, kind itemKind) (base content, wasItem bool) {
	if g.settled != nil {
		if base, known := g.settled(name); known {
			return base, true
		}
	}
	if _, wasItem = g.before.items[name]; wasItem {
		base, _ = g.before.files.recall(name)
		return base, true
	}
	// A repository that was only moved keeps its configuration.
	for old, it := range g.before.items {
		if kind == config && it.kind == config && g.before.files.records[old].stamp == g.after.files.look(name).stamp {
			base, _ = g.before.files.recall(old)
		}
	}
	return base, false
}

// stood reports whether a mount kept the command from a path throughout, so that
// any change there is the user's.
func (g *gate) stood(name string) bool {
	guard := g.before.guardOver(name)
	if now := g.after.files.look(name); !g.mounted || guard == nil || now.links > 1 && !now.isDir() {
		return false
	}
	return g.after.files.look(guard.Path).sameFile(g.before.files.records[guard.Path].stamp)
}

func (g *gate) judge(name string, it item) (v verdict, faulted bool) {
	file := g.after.files.look(name)
	// An older link is judged when git comes to follow it. An earlier command may have made it.
	if g.after.dormant[name] && g.before.files.postdates(file.stamp) {
		return v, false
	} else if g.before.dormant[name] && !g.after.dormant[name] && file.isLink() {
		held, _ := g.after.files.content(name)
		return verdict{name: name, held: held}, true
	}
	old := g.before.files.records[name]
	if _, wasItem := g.before.items[name]; wasItem && old.stamp == file.stamp && !old.recent {
		return v, false
	}
	base, wasItem := g.base(name, it.kind)
	if g.stood(name) && (wasItem || !g.before.files.postdates(file.stamp)) {
		return v, false
	}
	v = verdict{name: name, keep: base}
	var readable bool
	if it.kind != index {
		v.held, readable = g.after.files.content(name)
	}
	next := v.held
	switch {
	case !readable:
		v.opaque = true
		return v, !file.isDir() && (!wasItem || old == nil || old.stamp != file.stamp) || file.isDir() && base.mode != 0
	case next.like(base):
		return v, false
	case it.kind == redirect:
		return v, next.mode != 0 && !g.after.isPlainRedirect(name)
	case it.kind == program:
		return v, !isLFSInstall(name, base, next) && !g.passes(name, base, next)
	case !next.isRegular():
		return v, next.mode != 0 || it.kind == config
	case it.kind == operation:
		return v, !isPlainOperation(name, next.text)
	case it.kind == todo:
		v.keep, v.what = content{next.mode, admitTodo(base.text, next.text)}, "a new exec line"
		return v, v.keep != next
	case g.startsWorktree(name, it.repo, next.text):
		return v, false
	}
	if !base.isRegular() {
		base = content{}
	}
	text, refused := g.after.admitConfig(it.repo, base.text, base.text, next.text, g.mounted && g.before.guarded[name] != nil)
	v.keep, v.what = content{next.mode, text}, settingNames(refused)
	return v, refused != nil || text != next.text && !sameOrder(text, next.text)
}

// startsWorktree reports the copy of the main work tree's own settings that git gives
// a new one. Git leaves out where that lies.
func (g *gate) startsWorktree(name string, repo *repository, text string) bool {
	if repo == nil || g.before.repositories[repo.dir] != nil || name != repo.dir+"/config.worktree" {
		return false
	}
	source := repo.common.dir + "/config.worktree"
	if it, wasItem := g.before.items[source]; !wasItem || it.kind != config || g.before.repositories[repo.common.dir] == nil {
		return false
	}
	original, _ := g.before.files.recall(source)
	settings, _ := gitdata.ParseConfig(text)
	return text == original.text && !slices.ContainsFunc(settings, func(s gitdata.Setting) bool { return s.Section == "core" && s.Name == "worktree" })
}

// sameOrder reports two configurations that differ only in layout, or have no
// include for the order to matter against.
func sameOrder(a, b string) bool {
	first, _ := gitdata.ParseConfig(a)
	second, _ := gitdata.ParseConfig(b)
	return slices.Equal(first, second) || !slices.ContainsFunc(second, func(s gitdata.Setting) bool { return strings.HasPrefix(s.Section, "include") })
}

func settingNames(keys []string) string {
	const most = 4
	if len(keys) > most {
		keys = append(keys[:most:most], "more")
	}
	return strings.Join(keys, ", ")
}
