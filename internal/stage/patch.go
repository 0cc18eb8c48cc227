package stage

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/printable"
)

// maxTextBytes is the size above which a file is treated as binary, and so is
// never held in memory.
const maxTextBytes = 16 << 20

// WritePatch writes a patch that git apply takes. What such a patch cannot hold
// comes first, on lines that start with "#".
func (r *Review) WritePatch(w io.Writer) error {
	return r.write(patchWriter{bufio.NewWriter(w), false})
}

// WritePreview writes the patch for reading: binary content is left out, and
// control characters are escaped.
func (r *Review) WritePreview(w io.Writer) error {
	return r.write(patchWriter{bufio.NewWriter(w), true})
}

type patchWriter struct {
	*bufio.Writer // keeps its first error for Flush
	preview       bool
}

func (w patchWriter) printf(format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

func (r *Review) write(w patchWriter) error {
	for _, step := range []func(*change, string) error{w.remark, w.entry} {
		for _, c := range r.layers {
			for i, ch := range c.changes {
				// A directory that comes or goes with its entries needs no word.
				if ch.from.exists() != ch.to.exists() && i+1 < len(c.changes) && hostpath.Within(c.changes[i+1].name, ch.name) {
					continue
				}
				name, _ := filepath.Rel(r.Base, ch.path())
				// A run that is still going may remove or shorten a file at any time.
				if err := step(ch, name); err != nil && !r.InUse() {
					return err
				}
			}
		}
	}
	return w.Flush()
}

// inPatch leaves out what apply would refuse, so that piping the patch to git is
// no way round that, and .git, for which git would refuse the whole patch.
func (w patchWriter) inPatch(ch *change, name string) bool {
	readable := ch.obstacle == nil || errors.Is(ch.obstacle, ErrConflict) || errors.Is(ch.obstacle, ErrProtected) || errors.Is(ch.obstacle, ErrCompanion)
	return !inGitDir(name) && ch.obstacle == nil || w.preview && readable && (!inGitDir(name) || errors.Is(ch.obstacle, ErrProtected))
}

func (w patchWriter) remark(ch *change, name string) error {
	described := ch.describe()
	if described.IsDir {
		name += "/"
	}
	switch {
	case ch.obstacle != nil:
		w.printf("# %s %s, not to be applied: %s\n", described.Kind, quote(name), printable.Line(ch.obstacle.Error()))
		if !w.preview && errors.Is(ch.obstacle, ErrProtected) {
			return w.commentOut(ch, name)
		}
	case described.Kind == ModeChanged:
		w.printf("# %s %s from %o to %o\n", described.Kind, quote(name), ch.from.permissions(), ch.to.permissions())
	case inGitDir(name) || (!ch.from.hasContent() && !ch.to.hasContent()):
		w.printf("# %s %s\n", described.Kind, quote(name))
	}
	return nil
}

// commentOut shows a change in a form that no program would apply.
func (w patchWriter) commentOut(ch *change, name string) error {
	var text strings.Builder
	inner := patchWriter{bufio.NewWriter(&text), true}
	err := cmp.Or(inner.entry(ch, name), inner.Flush())
	for line := range strings.Lines(text.String()) {
		w.printf("# %s", line)
	}
	return err
}

// A side is a file before or after a change.
type side struct {
	state
	tree *tree
	name string
}

func (ch *change) sides() (from, to side) {
	if ch.from.hasContent() {
		from = side{ch.from, ch.in.live, ch.name}
	}
	if ch.to.hasContent() {
		to = side{ch.to, ch.in.staged, ch.name}
	}
	return from, to
}

func (w patchWriter) entry(ch *change, name string) error {
	from, to := ch.sides()
	switch {
	case !w.inPatch(ch, name) || (!from.exists() && !to.exists()):
		return nil
	case from.exists() && to.exists() && from.kind() != to.kind():
		return cmp.Or(w.file(name, from, side{}), w.file(name, side{}, to))
	case from.exists() && to.exists():
		if same, _ := ch.in.sameContent(ch.name, ch.from, ch.to); same {
			w.header(name, from, to)
			return nil
		}
	}
	return w.file(name, from, to)
}

func (w patchWriter) header(name string, from, to side) {
	w.printf("diff --git %s %s\n", quote("a/"+name), quote("b/"+name))
	switch {
	case !from.exists():
		w.printf("new file mode %o\n", to.gitMode(to.permissions()))
	case !to.exists():
		w.printf("deleted file mode %o\n", from.gitMode(from.permissions()))
	case from.mode&^0o1000 != to.kind()|to.permissions():
		w.printf("old mode %o\nnew mode %o\n", from.gitMode(from.mode&0o7777), to.gitMode(to.permissions()))
	}
}

func (s side) gitMode(permissions uint32) uint32 {
	if s.isSymlink() {
		return s.kind()
	}
	return s.kind() | permissions
}

func (w patchWriter) file(name string, from, to side) error {
	w.header(name, from, to)
	before, fromIsText, fromErr := from.text()
	after, toIsText, toErr := to.text()
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	fromLabel, toLabel := from.label("a/"+name), to.label("b/"+name)
	switch {
	case fromIsText && toIsText:
		w.hunks(fromLabel, toLabel, before, after)
	case w.preview:
		w.printf("Binary files %s and %s differ\n", fromLabel, toLabel)
	default:
		return w.binary(from, to)
	}
	return nil
}

func (s side) label(name string) string {
	if !s.exists() {
		return "/dev/null"
	}
	return quote(name)
}

func (s side) text() (content []byte, isText bool, err error) {
	if !s.exists() || s.size > maxTextBytes {
		return nil, !s.exists(), nil
	}
	var buffer bytes.Buffer
	buffer.Grow(int(s.size) + bytes.MinRead)
	err = s.copyTo(&buffer)
	return buffer.Bytes(), bytes.IndexByte(buffer.Bytes(), 0) < 0, err
}

func (s side) copyTo(w io.Writer) error {
	if !s.exists() {
		return nil
	}
	content, err := s.tree.content(s.name, s.state)
	if err != nil {
		return err
	}
	_, err = io.CopyN(w, content, s.size)
	return errors.Join(err, content.Close())
}

func (w patchWriter) hunks(fromLabel, toLabel string, before, after []byte) {
	unified := diff.Diff("", before, "", after)
	if unified == nil {
		return
	}
	for _, line := range []string{"--- " + fromLabel, "+++ " + toLabel} {
		if strings.Count(line, " ") > 1 {
			line += "\t" // tells patch(1) where a name with spaces ends
		}
		w.printf("%s\n", line)
	}
	_, unified, _ = bytes.Cut(unified, []byte("+++ \n"))
	if !w.preview {
		_, _ = w.Write(unified)
		return
	}
	for line := range strings.Lines(string(unified)) {
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i := range cells {
			cells[i] = printable.Line(cells[i])
		}
		w.printf("%s\n", strings.Join(cells, "\t"))
	}
}

// quote writes a name as git does: as it is, or as a C string if it must be.
func quote(name string) string {
	if printable.Line(name) == name && !strings.ContainsAny(name, `"\`) && !strings.HasSuffix(name, " ") {
		return name
	}
	quoted := []byte{'"'}
	for _, b := range []byte(name) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}
