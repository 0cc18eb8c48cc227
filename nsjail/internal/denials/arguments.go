package denials

import (
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

// maxOperands bounds the look-ups on the host that a command line can cause.
const maxOperands = 64

// words returns the arguments, or those of the script that a shell was given.
func (f *Facts) words() (words []string, inScript bool) {
	if len(f.Args) > 2 && strings.HasSuffix(f.Args[0], "sh") && strings.HasPrefix(f.Args[1], "-") && strings.HasSuffix(f.Args[1], "c") {
		return strings.FieldsFunc(strings.Join(f.Args[2:], " "), func(r rune) bool { return r <= ' ' || strings.ContainsRune(`'";&|<>()`, r) }), true
	}
	return f.Args[min(1, len(f.Args)):], false
}

// operands returns the words that may be paths, as in -I../x, --file=../x and unix:///x.
func (f *Facts) operands() (names []string) {
	words, _ := f.words()
	for _, word := range words {
		if word = operand(word); strings.Contains(word, "/") && len(word) < unix.PathMax && len(names) < maxOperands {
			names = append(names, word)
		}
	}
	return names
}

func operand(word string) string {
	if _, value, found := strings.Cut(word, "="); found && word[0] == '-' {
		word = value
	} else if len(word) > 2 && word[0] == '-' {
		word = word[2:]
	}
	return withoutScheme(word)
}

// fromOperands covers commands that complain without naming the path, or not at all.
func (f *Facts) fromOperands(messages []message) (found []*Denial) {
	failedToWrite := slices.ContainsFunc(messages, func(m message) bool {
		c := m.complaint()
		return c.writing && m.soundsLikeFailure() && !c.missing && !c.denied && !strings.Contains(m.text, "/")
	})
	_, inScript := f.words()
	for _, name := range f.operands() {
		p := f.locate(name)
		isSocket := p.info != nil && p.info.Mode()&fs.ModeSocket != 0
		// An argument may be a pattern that only looks like a directory.
		silentOnFile := len(messages) == 0 && (p.veil != "" || p.info != nil && p.info.Mode().IsRegular())
		switch {
		case failedToWrite && isDestination(p):
			found = append(found, f.access(p, complaint{writing: true, readOnly: true}))
		case isSocket, !inScript && (silentOnFile || strings.Contains(f.Output, name)):
			found = append(found, f.access(p, complaint{missing: true}))
		}
	}
	return found
}

// isDestination reports a new file, or a directory of the user's that is read-only inside.
func isDestination(p place) bool {
	return p.veil == "" && !hostpath.IsSystem(p.path) && (p.info == nil || p.info.IsDir() && p.grant.Access == view.ReadOnly)
}

// inOperand tries a relative name in the directories on the command line, which
// is where gcc -I and tar -C look.
func (f *Facts) inOperand(name string, c complaint) *Denial {
	for _, operand := range f.operands() {
		dir := f.locate(operand)
		if dir.info == nil || !dir.info.IsDir() || hostpath.IsSystem(dir.path) {
			continue
		}
		if p := f.locate(operand + "/" + name); c.readOnly && isDestination(dir) || c.missing && !c.writing && f.isKeptOut(p) {
			return f.access(dir, c)
		}
	}
	return nil
}

// afterChdir places a write that was refused by a relative name, though not in the
// working directory: in a read-only directory that the command line names, or else
// in one that was made read-only in the project.
func (f *Facts) afterChdir() *Denial {
	var candidates []string
	words, _ := f.words()
	namesSystem := false
	for _, word := range words[:min(len(words), maxOperands)] {
		if p := f.locate(operand(word)); p.info != nil && p.info.IsDir() && p.grant.Access == view.ReadOnly {
			if !isDestination(p) {
				namesSystem = true
			} else if !slices.Contains(candidates, p.path) {
				candidates = append(candidates, p.path)
			}
		}
	}
	if len(candidates) == 0 && !namesSystem {
		candidates = f.View.ReadOnlyIslands()
	}
	if len(candidates) == 0 {
		return nil
	}
	d := f.access(f.locate(candidates[0]), complaint{writing: true, readOnly: true})
	if d != nil && len(candidates) > 1 {
		d.Reason += ", though the write may have been in " + strings.Join(candidates[1:min(len(candidates), maxDenials)], " or ")
	}
	return d
}
