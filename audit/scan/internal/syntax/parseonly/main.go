// Command parseonly parses the JavaScript files in a directory on every core and
// does nothing with the trees. hack/scanbench measures the scanner against it.
package main

import (
	"cmp"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
)

type file struct {
	path string
	size int64
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: parseonly DIR")
	}
	var files []file
	check(filepath.Walk(os.Args[1], func(path string, info fs.FileInfo, err error) error {
		if err == nil && slices.Contains([]string{".js", ".mjs", ".cjs"}, filepath.Ext(path)) && !info.IsDir() {
			files = append(files, file{path, info.Size()})
		}
		return err
	}))
	slices.SortFunc(files, func(a, b file) int { return cmp.Compare(b.size, a.size) })
	queue := make(chan file, len(files))
	for _, f := range files {
		queue <- f
	}
	close(queue)
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for f := range queue {
				source, err := os.ReadFile(f.path)
				check(err)
				check(syntax.JavaScript().ParseAndDiscard(string(source)))
			}
		})
	}
	workers.Wait()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
