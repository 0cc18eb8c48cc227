package homes

import (
	"os"
	"path"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// keptName is where, in a home, it has its own version of a project's file.
func keptName(file string) string { return ".spawnguard/kept/" + hostpath.Slug(path.Base(file), file) }

// Kept returns the versions of files that the home in dir has, but for those that
// have since been changed in the project itself.
func Kept(dir string, files []string) map[string]string {
	if len(files) == 0 {
		return nil
	}
	home, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer func() { _ = home.Close() }()
	kept := map[string]string{}
	for _, file := range files {
		own, statErr := home.Stat(keptName(file))
		text, err := readFile(home, keptName(file))
		if real, absent := os.Lstat(file); statErr == nil && err == nil && (absent != nil || own.ModTime().After(real.ModTime())) {
			kept[file] = string(text)
		}
	}
	return kept
}

// Keep moves a command's version of a file, which began as seed, from a place in its
// store to the home in dir. What cannot be moved stays, for the gate to hold.
func Keep(dir, file, seed, store, place string) {
	home, homeErr := os.OpenRoot(dir)
	copies, storeErr := os.OpenRoot(store)
	if homeErr == nil {
		defer func() { _ = home.Close() }()
	}
	if storeErr == nil {
		defer func() { _ = copies.Close() }()
	}
	if homeErr != nil || storeErr != nil {
		return
	}
	switch text, err := readFile(copies, place); {
	case err != nil, text == nil && seed == "":
	case text == nil:
		_ = home.Remove(keptName(file))
	case string(text) == seed || replace(home, keptName(file), text, -1, -1) == nil:
		_ = copies.Remove(place)
	}
}
