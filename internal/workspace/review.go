package workspace

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/protected"
	"github.com/spawnguard/spawnguard/internal/stage"
)

// A Review is a stage's changes, each with the gate's verdict.
type Review struct {
	*stage.Review
	gate
	// accepted are the protected paths that the user lets pass.
	accepted []string
}

// A Choice says which of a stage's changes are wanted.
type Choice struct {
	// Paths, if any, are what they must be at or below.
	Paths []string
	// Protected lets pass what the gate would refuse.
	Protected bool
}

// Inspect judges the stage in dir, until Close. It changes nothing.
func Inspect(dir string, choice Choice) (*Review, error) { return newReview(stage.Read, dir, choice) }

// Apply writes the chosen changes that the gate lets pass to the real tree. It
// returns them all, even with an error; those with an Obstacle stay in the stage.
func Apply(dir string, choice Choice) ([]stage.Change, []Finding, error) {
	r, err := newReview(stage.Lock, dir, choice)
	if err != nil {
		return nil, nil, err
	}
	// The refs are put down to a run first, in case this process is killed.
	r.recordTips()
	r.consentToReplaced()
	err = r.Apply()
	changes := r.Changes()
	for _, change := range changes {
		if change.Obstacle == nil && slices.Contains(r.accepted, change.Path) && !change.IsDir {
			if c, readable := newReader(nil).content(change.Path); readable {
				r.consentTo(change.Path, c)
				settle(change.Path, c, 0)
			}
		}
	}
	isLeft := func(change stage.Change) bool { return change.Obstacle != nil }
	run := newRun(r.before, false, -1)
	run.accompanied = r.accompanied
	run.survey(newReader(r.before.files))
	run.recordTips()
	// What failed only while it was written leaves a tree that was not judged.
	if !choice.Protected && slices.ContainsFunc(changes, isLeft) {
		run.mend()
		run.hold()
	}
	run.findings = append(run.findings, run.committedPrograms()...)
	run.close()
	if err = errors.Join(err, r.Close()); err == nil && len(choice.Paths) == 0 && !slices.ContainsFunc(changes, isLeft) && isHeldStage(r.Dir()) {
		err = hostpath.RemoveAll(r.Dir())
	}
	return changes, run.findings, err
}

// consentToReplaced notes what a run would, so that a later stage can bring it back.
func (r *Review) consentToReplaced() {
	if len(r.accompanied) > 0 {
		return // what is there may be another run's, and not yet judged
	}
	for _, change := range r.Changes() {
		if guard := r.before.guardOver(change.Path); change.Obstacle == nil && guard != nil && guard.Kind == Copy {
			if c, readable := newReader(nil).content(change.Path); readable {
				r.consentTo(change.Path, c)
			}
		}
	}
}

// Close releases the stage.
func (r *Review) Close() error {
	r.close()
	return r.Review.Close()
}

func newReview(open func(string) (*stage.Review, error), dir string, choice Choice) (*Review, error) {
	opened, err := open(dir)
	if err != nil {
		return nil, err
	}
	r := &Review{Review: opened}
	r.before = take(r.scope(), newReader(nil), nil)
	for dir := range r.before.repositories {
		p := attend(dir, writingRefs)
		if !p.alone() {
			r.accompanied = append(r.accompanied, dir)
		}
		p.leave()
	}
	r.reconcileIndexes()
	all := r.Changes()
	r.lookAhead(all)
	if len(choice.Paths) > 0 {
		if err := r.Narrow(choice.Paths); err != nil {
			return nil, errors.Join(err, r.Close())
		}
	}
	r.bindRepositories(all)
	r.judgeAll(choice.Protected)
	return r, nil
}

func (r *Review) scope() *Scope {
	scope := &Scope{Access: map[string]bool{r.Dir(): false}, Home: hostpath.Real(hostpath.Home()), UID: uint32(os.Geteuid())}
	dirs, files := r.Roots()
	for _, root := range slices.Concat(dirs, files) {
		// A root that is itself protected was opened by being named.
		if scope.Access[root] = true; protected.Within(hostpath.Child(root, "entry")) {
			scope.Named = append(scope.Named, root)
		}
	}
	for _, dir := range dirs {
		if hostpath.Exists(dir+"/HEAD") && hostpath.IsDir(dir+"/objects") {
			scope.GitDirs = append(scope.GitDirs, dir)
		}
	}
	scope.Roots, scope.Files = dirs, files
	return scope
}

// lookAhead surveys the tree as it would be with the changes that have no obstacle.
func (r *Review) lookAhead(changes []stage.Change) {
	files := newReader(r.before.files)
	files.staged = newStagedTree(changes)
	r.after = take(r.before.scope, files, r.before)
}

// judgeAll goes on until it refuses no more, as each refusal changes the tree that
// the other changes would arrive in.
func (r *Review) judgeAll(accept bool) {
	for refusing := true; refusing; {
		r.Spread()
		changes := r.Changes()
		r.lookAhead(changes)
		refusing = false
		for _, name := range r.faults(changes) {
			if accept {
				r.accepted = append(r.accepted, name)
			} else {
				refusing = true
				r.Decide(name, stage.ErrProtected)
			}
		}
	}
}

// faults returns the paths of the changes that the gate refuses.
func (r *Review) faults(changes []stage.Change) (names []string) {
	tree := r.after.files.staged
	exposed := false
	for judged := map[string]bool{}; ; {
		verdicts := r.verdicts(judged)
		if len(verdicts) == 0 {
			break
		}
		for _, v := range verdicts {
			if _, staged := tree.changes[v.name]; staged {
				names = append(names, v.name)
			} else {
				exposed = true
			}
			judged[v.name] = true
		}
	}
	for _, change := range changes {
		if change.Obstacle == nil && r.isProtectedByName(change) {
			names = append(names, change.Path)
		}
	}
	// A file that is there already would come into git's reach, by some change to
	// where git looks.
	if exposed && len(names) == 0 {
		for _, change := range changes {
			if file := r.after.files.records[change.Path]; change.Obstacle == nil && file != nil && file.used {
				names = append(names, change.Path)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// isProtectedByName covers what lies beyond the survey, and names that are new.
func (r *Review) isProtectedByName(change stage.Change) bool {
	scope, name := r.before.scope, change.Path
	root, _ := scope.grantOf(name)
	judged := name
	switch {
	case slices.Contains(scope.Named, root):
		judged = relative(name, root)
	case slices.Contains(scope.GitDirs, root):
		judged = ".git/" + relative(name, root)
	}
	isLink := change.Staged != "" && r.after.files.look(name).isLink()
	// A link would give protected files other names, under which they could be written.
	if isLink && (strings.Contains(strings.ToLower("/"+judged+"/"), "/.git/") || path.Base(name) == ".config") {
		return true
	}
	if !protected.Within(judged) && (r.before.guardOver(name) == nil || slices.Contains(scope.Named, root)) {
		return false
	}
	_, isItem := r.after.items[name]
	switch guard := r.before.guardOver(name); {
	case change.Kind == stage.ModeChanged:
		return true
	case change.IsDir && (change.Kind == stage.Deleted || !hostpath.Present(name)):
		return false // it goes with what it holds
	case isItem && protected.Top(judged) == "":
		return false // it was judged as that
	case protected.Top(judged) == "" && guard == nil && (change.Kind == stage.Deleted || path.Base(hostpath.Parent(name)) == "hooks" && strings.HasSuffix(name, ".sample")):
		return false // of a repository that goes or comes whole
	}
	base, _ := newReader(nil).content(name)
	next, readable := r.after.files.content(name)
	return !readable || !r.passes(name, base, next)
}

var errPartOfGitDir = errors.New("a git directory is applied whole, so name all of it")

// bindRepositories ties together the changes to each git directory, and with them
// the files whose versions its index changes.
func (r *Review) bindRepositories(all []stage.Change) {
	var gitDirs []string
	for _, survey := range []*Survey{r.before, r.after} {
		for dir := range survey.repositories {
			gitDirs = append(gitDirs, dir)
		}
	}
	slices.Sort(gitDirs)
	outermost := func(name string) string {
		for _, dir := range gitDirs {
			if hostpath.Within(name, dir) {
				return dir
			}
		}
		if i := strings.Index(name+"/", "/.git/"); i >= 0 {
			return name[:i+len("/.git")]
		}
		return ""
	}
	chosen, groups, partial := map[string]bool{}, map[string][]string{}, map[string]bool{}
	for _, change := range r.Changes() {
		chosen[change.Path] = true
	}
	for _, change := range all {
		if dir := outermost(change.Path); dir != "" {
			groups[dir], partial[dir] = append(groups[dir], change.Path), partial[dir] || !chosen[change.Path]
		}
	}
	for dir, names := range groups {
		for i := 0; partial[dir] && i < len(names); i++ {
			r.Decide(names[i], errPartOfGitDir)
		}
	}
	for _, change := range all {
		if repo := r.after.repositories[hostpath.Parent(change.Path)]; repo != nil && path.Base(change.Path) == "index" && repo.top != "" && chosen[change.Path] {
			dir := outermost(change.Path)
			groups[dir] = append(groups[dir], changedEntries(repo, change.Staged)...)
		}
	}
	for _, names := range groups {
		r.Bind(names)
	}
}
