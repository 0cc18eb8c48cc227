// Package scan finds outside input that reaches a command, a path or a URL in
// JavaScript, TypeScript, Python and Go, and says whether it is an MCP tool's
// argument. It needs cgo.
package scan

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/spawnguard/spawnguard/audit/scan/internal/flow"
	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
	"github.com/spawnguard/spawnguard/audit/scan/report"
)

// DefaultMaxFileSize is the size past which a file is skipped, unless Options
// say otherwise.
const DefaultMaxFileSize = 2 << 20

// largestFile is what the parsers' 32-bit offsets allow, with room to spare.
const largestFile = 1 << 30

// parsingAtOnce bounds the source being parsed at any time. A parser's tree
// takes up to a hundred times the size of its source.
const parsingAtOnce = 4 << 20

// Options adjust a scan. The zero value is ready to use.
type Options struct {
	// SeverityFloor drops the findings below it.
	SeverityFloor report.Severity
	// ReachableOnly drops the findings that no tool's argument reaches.
	ReachableOnly bool
	// Ignore lists globs of files and directories to leave out.
	Ignore []string
	// IgnoreFile names a file that lists more, one a line.
	IgnoreFile string
	// All includes node_modules, and dist and build even beside their source.
	All bool
	// NoPragmas disregards the comments that silence findings.
	NoPragmas bool
	// MaxFileSize is in bytes; zero means DefaultMaxFileSize.
	MaxFileSize int64
	// RelativeTo is the directory that reported paths are relative to. If it is
	// empty, they are absolute.
	RelativeTo string
	// Listed, if set, is called once with the size of the files, before any is read.
	Listed func(bytes int64)
	// Progress, if set, is called after each file, by one goroutine at a time.
	Progress func(done, total int)
}

// Scan scans files and directories as one project. What is wrong with a file
// goes in the result; the error is for bad options and for cancellation.
func Scan(ctx context.Context, paths []string, options Options) (report.Result, error) {
	started := time.Now()
	floor, err := report.ParseSeverity(string(cmp.Or(options.SeverityFloor, report.Low)))
	if err != nil {
		return report.Result{}, err
	}
	options.MaxFileSize = cmp.Or(options.MaxFileSize, DefaultMaxFileSize)
	if options.MaxFileSize < 0 || options.MaxFileSize > largestFile {
		return report.Result{}, fmt.Errorf("the file size limit must be between 1 byte and 1 GiB, not %d", options.MaxFileSize)
	}
	ignored, err := newIgnoreList(options.Ignore, options.IgnoreFile)
	if err != nil {
		return report.Result{}, err
	}
	w := &walker{Options: options, ignored: ignored, seen: map[string]bool{}}
	for _, path := range paths {
		w.walkRoot(ctx, path)
	}
	w.sources = slices.DeleteFunc(w.sources, func(s *source) bool { return s.size > options.MaxFileSize })
	if options.Listed != nil {
		var bytes int64
		for _, s := range w.sources {
			bytes += s.size
		}
		options.Listed(bytes)
	}
	if err := loadAll(ctx, w.sources, options.Progress); err != nil {
		return report.Result{}, err
	}

	result := &w.result
	sources := map[*ir.File]*source{}
	for _, s := range w.sources {
		for _, message := range s.errors {
			result.Errors = append(result.Errors, report.Problem{File: s.name, Message: message})
		}
		if s.file != nil {
			sources[s.file] = s
		}
		if options.NoPragmas {
			s.ignoreFile, s.ignoredLines = false, nil
		}
		if s.ignoreFile {
			result.Skipped = append(result.Skipped, report.Problem{File: s.name, Message: "it has the comment " + ignoreFilePragma})
		} else if s.file != nil {
			result.Summary.FilesScanned++
		}
	}
	result.Findings = slices.DeleteFunc(describe(flow.Analyse(newProject(w.sources)), sources), func(f report.Finding) bool {
		return f.Severity.Rank() < floor.Rank() || options.ReachableOnly && !f.Reachable
	})
	result.Summary.FilesSkipped = len(result.Skipped)
	result.Summary.BySeverity = report.Count(result.Findings)
	result.Summary.DurationMs = float64(time.Since(started).Milliseconds())
	return *result, ctx.Err()
}

// loadAll reads and parses the sources on every core.
func loadAll(ctx context.Context, sources []*source, progress func(done, total int)) error {
	queue := make(chan *source)
	room := semaphore.NewWeighted(parsingAtOnce)
	var workers sync.WaitGroup
	var reporting sync.Mutex
	done := 0
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for s := range queue {
				s.load()
				room.Release(min(s.size, parsingAtOnce))
				if progress != nil {
					reporting.Lock()
					done++
					progress(done, len(sources))
					reporting.Unlock()
				}
			}
		})
	}
	defer syntax.ReleaseMemory()
	defer workers.Wait()
	defer close(queue)
	// Largest first, so that the scan does not end with one core on a large file.
	for _, s := range slices.SortedFunc(slices.Values(sources), func(a, b *source) int { return cmp.Compare(b.size, a.size) }) {
		if err := room.Acquire(ctx, min(s.size, parsingAtOnce)); err != nil {
			return err
		}
		queue <- s
	}
	return nil
}
