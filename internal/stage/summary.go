package stage

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"path/filepath"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/spawnguard/spawnguard/internal/printable"
)

// WriteSummary writes a line for each changed file, with the lines that it gains
// and loses, and then the totals. What git keeps for itself is only counted.
func (r *Review) WriteSummary(to io.Writer) error {
	w := patchWriter{bufio.NewWriter(to), true}
	var files, gitFiles, allAdded, allRemoved int
	for _, c := range r.layers {
		for _, ch := range c.changes {
			name, _ := filepath.Rel(r.Base, ch.path())
			kind, note := ch.describe().Kind, ""
			switch {
			case !ch.from.hasContent() && !ch.to.hasContent() && kind != ModeChanged:
				continue
			case ch.isBlocked():
				note = " (not to be applied: " + printable.Line(ch.obstacle.Error()) + ")"
			case inGitDir(name):
				gitFiles++
				continue
			}
			size := "binary"
			if added, removed, isText := ch.countLines(); isText {
				size, allAdded, allRemoved = fmt.Sprintf("+%d -%d", added, removed), allAdded+added, allRemoved+removed
			}
			files++
			w.printf("%-12s %-13s %s%s\n", kind, size, quote(name), note)
		}
	}
	if files+gitFiles > 0 {
		w.printf("files: %d, lines: +%d -%d", files, allAdded, allRemoved)
		if gitFiles > 0 {
			w.printf(", files in .git: %d", gitFiles)
		}
		w.printf("\n")
	}
	return w.Flush()
}

func (ch *change) countLines() (added, removed int, isText bool) {
	from, to := ch.sides()
	before, fromIsText, fromErr := from.text()
	after, toIsText, toErr := to.text()
	if !fromIsText || !toIsText || fromErr != nil || toErr != nil {
		return 0, 0, false
	}
	_, hunks, _ := bytes.Cut(diff.Diff("", before, "", after), []byte("+++ \n"))
	return bytes.Count(hunks, []byte("\n+")), bytes.Count(hunks, []byte("\n-")), true
}
