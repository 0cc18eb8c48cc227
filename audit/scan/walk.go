package scan

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/report"
)

// A walker lists the files to scan.
type walker struct {
	Options
	ignored ignoreList
	seen    map[string]bool // real paths
	sources []*source
	result  report.Result

	root     string   // the path being walked, as named
	links    []string // the symbolic links met in it
	inOutput bool     // the walk is in a dist or build that is the package's only code
}

func (w *walker) name(path string) string {
	if relative, err := filepath.Rel(w.RelativeTo, path); w.RelativeTo != "" && err == nil {
		return relative
	}
	return path
}

func (w *walker) fail(path string, err error) {
	w.result.Errors = append(w.result.Errors, report.Problem{File: w.name(path), Message: reason(err)})
}

func (w *walker) skip(path, why string) {
	w.result.Skipped = append(w.result.Skipped, report.Problem{File: w.name(path), Message: why})
}

func (w *walker) walkRoot(ctx context.Context, named string) {
	var err error
	if w.root, err = filepath.Abs(named); err != nil {
		w.fail(named, err)
		return
	}
	realRoot, err := filepath.EvalSymlinks(w.root)
	if err != nil {
		w.fail(w.root, err)
		return
	}
	w.visit(ctx, w.root, realRoot)
	// Links come last, so that a file is reported under its own name if it can be.
	for ; len(w.links) > 0; w.links = w.links[1:] {
		link := w.links[0]
		target, err := filepath.EvalSymlinks(link)
		if err != nil {
			if isSource(link) {
				w.skip(link, "it is a symbolic link that leads nowhere")
			}
			continue
		}
		if inside, err := filepath.Rel(realRoot, target); err == nil && filepath.IsLocal(inside) {
			w.visit(ctx, link, target)
		} else if info, err := os.Stat(target); isSource(link) || err == nil && info.IsDir() {
			w.skip(link, "it is a symbolic link that leads out of the scanned directory; name its target to scan it")
		}
	}
}

func (w *walker) visit(ctx context.Context, path, realPath string) {
	if w.seen[realPath] || ctx.Err() != nil {
		return
	}
	info, err := os.Stat(realPath)
	switch {
	case err != nil:
		w.fail(path, err)
	case info.IsDir():
		w.seen[realPath] = true
		w.list(ctx, path, realPath)
	case path != w.root && !isSource(path):
	case !info.Mode().IsRegular() && path == w.root:
		w.fail(path, errors.New("not a regular file or a directory"))
	case !info.Mode().IsRegular():
		w.skip(path, "it is not a regular file")
	case info.Size() > w.MaxFileSize:
		w.seen[realPath] = true
		w.skip(path, fmt.Sprintf("its %d bytes are over the limit of %d; raise it with --max-file-size %dM", info.Size(), w.MaxFileSize, info.Size()>>20+1))
		fallthrough // until the walk ends, since it may still be the source of a dist
	default:
		w.seen[realPath] = true
		w.sources = append(w.sources, &source{path: path, name: w.name(path), size: info.Size(), place: placeOf(w.root, path)})
	}
}

func (w *walker) list(ctx context.Context, dir, realDir string) {
	entries, err := os.ReadDir(realDir)
	if err != nil {
		w.fail(dir, err)
	}
	var outputs []fs.DirEntry
	first := len(w.sources)
	for _, entry := range entries {
		if name := entry.Name(); (name == "dist" || name == "build") && !w.All && !w.inOutput {
			outputs = append(outputs, entry)
		} else {
			w.enter(ctx, dir, realDir, entry)
		}
	}
	if dir != w.root && slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == "pyvenv.cfg" }) {
		for _, s := range w.sources[first:] {
			s.place = inVendor
		}
	}
	if len(outputs) > 0 && w.lacksSource(dir, w.sources[first:]) {
		w.inOutput = true
		for _, entry := range outputs {
			w.enter(ctx, dir, realDir, entry)
		}
		w.inOutput = false
	}
}

func (w *walker) enter(ctx context.Context, dir, realDir string, entry fs.DirEntry) {
	path, isLink := filepath.Join(dir, entry.Name()), entry.Type() == fs.ModeSymlink
	mayBeDir := entry.IsDir() || isLink
	if !mayBeDir && !isSource(path) || w.omits(entry.Name()) {
		return
	}
	inRoot, _ := filepath.Rel(w.root, path)
	switch {
	case w.ignored.matches(mayBeDir, inRoot, w.name(path), path):
	case isLink:
		w.links = append(w.links, path)
	default:
		w.visit(ctx, path, filepath.Join(realDir, entry.Name()))
	}
}

func (w *walker) omits(name string) bool {
	if name == "node_modules" || name == ".pnpm" { // where pnpm's node_modules keeps the packages
		return !w.All
	}
	return name == "coverage" || strings.HasPrefix(name, ".")
}
