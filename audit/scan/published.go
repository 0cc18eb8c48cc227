package scan

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// lacksSource reports whether dir is a package without the code that its dist or build
// was made from. A published one often keeps a launcher or a few sources beside them.
func (w *walker) lacksSource(dir string, others []*source) bool {
	isPackage := exists(dir, "package.json")
	if !isPackage && dir != w.root {
		return false
	}
	code, originals := 0, 0
	for _, s := range others {
		if s.place != inProject || isDeclarations(s.path) || strings.Contains(filepath.Base(s.path), ".config.") {
			continue
		}
		code++
		if strings.HasPrefix(s.path, filepath.Join(dir, "src")+"/") || strings.Contains(filepath.Ext(s.path), "ts") {
			originals++
		}
	}
	isPublished := isPackage && !exists(dir, ".git") && !exists(dir, ".gitignore")
	// A module may be built twice, for import and for require.
	return code == 0 || isPublished && 3*originals < builtFiles(dir)
}

func builtFiles(dir string) (count int) {
	for _, output := range []string{"dist", "build"} {
		_ = filepath.WalkDir(filepath.Join(dir, output), func(path string, _ fs.DirEntry, _ error) error {
			if isSource(path) && !isDeclarations(path) {
				count++
			}
			return nil
		})
	}
	return count
}

func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}
