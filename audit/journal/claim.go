package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
)

// A stretch is records that this process wrote one after another. The last one's
// hash covers them all.
type stretch struct {
	first uint64
	last  link
}

// extend adds the stretches to the claim, if the files hold one chain through
// them and through what was claimed before. Otherwise the next honest record
// would launder a rewritten chain. With adopt, the claim takes on the chain's
// bounds.
func (c claim) extend(chain *chain, own []stretch, adopt bool) (claim, error) {
	files, err := snapshot(chain.path)
	defer closeAll(files)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return c, err
	}
	first, err := firstSeq(files)
	if err != nil {
		return c, err
	}
	links, written := []link{c.link}, slices.Clone(c.Written)
	for _, s := range own {
		links, written = append(links, s.last), append(written, Range{s.first, s.last.Seq})
	}
	slices.SortFunc(links, func(a, b link) int { return cmp.Compare(b.Seq, a.Seq) })
	newest := links[0]
	if err := passesThrough(chain.path, files, slices.DeleteFunc(links, func(l link) bool { return l.Seq < max(first, 1) })); err != nil {
		return c, err
	}
	var size int64
	for _, file := range files {
		size += file.size
		// A head that outlasted its records in a loss of power would look like a cut.
		if err := file.Sync(); err != nil {
			return c, err
		}
	}
	if err := c.checkStart(chain.path, first, size); err != nil {
		return c, err
	}
	c.link, c.Written = newest, joinRanges(written, first)
	if adopt && c.bounds != chain.bounds {
		c.bounds, c.Oldest, c.Keeps = chain.bounds, max(first, 1), 0
	}
	c.Keeps = max(c.Keeps, c.leastKept(files))
	return c, nil
}

// leastKept is the size below which no rotation takes these files. Those that
// were written under other bounds can be smaller than a full one.
func (b bounds) leastKept(files []snapshotFile) int64 {
	rotated := slices.DeleteFunc(slices.Clone(files), func(f snapshotFile) bool { return filepath.Base(f.Name()) == activeName })
	least := int64(b.MaxFiles-1) * b.FileBytes
	for _, file := range rotated[max(0, len(rotated)-b.MaxFiles+1):] {
		least -= max(0, b.FileBytes-file.size)
	}
	return least
}

// firstSeq returns zero if the files hold no record.
func firstSeq(files []snapshotFile) (uint64, error) {
	for line, err := range linesOf(files) {
		if err != nil {
			return 0, err
		}
		if m, chained := parseMark(line.text); chained {
			return m.Seq, nil
		}
	}
	return 0, nil
}

// passesThrough checks that one chain joins the links, which run from the newest.
func passesThrough(dir string, files []snapshotFile, links []link) error {
	if len(links) == 0 {
		return nil
	}
	broken := &Fault{File: dir, Problem: fmt.Sprintf("the chain no longer leads on from record %d as it was written", links[len(links)-1].Seq)}
	want, begun := links[0], false
	for _, file := range slices.Backward(files) {
		for line, err := range file.backward() {
			if err != nil {
				return err
			}
			m, chained := parseMark(line)
			if !chained || (!begun && m.Seq > want.Seq) {
				continue
			}
			if body, _, sealed := splitSeal(line); !sealed || hashOf(body) != m.Hash || m.link != want {
				return broken
			}
			for links[0] == m.link {
				if links = links[1:]; len(links) == 0 {
					return nil
				}
			}
			want, begun = link{m.Seq - 1, m.Prev}, true
		}
	}
	return broken
}
