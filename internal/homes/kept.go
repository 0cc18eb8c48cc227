package homes

import (
	"os"
	"path"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// A Version is the one that a home has of a project's file.
type Version struct {
	// Of is a digest of the real file. The version counts only while that holds.
	Of string
	// Text is empty if the home has none.
	Text string
}

// keptName is where, in a home, a Version is: as Of, a line break and Text.
func keptName(file string) string { return ".spawnguard/kept/" + hostpath.Slug(path.Base(file), file) }

// inDirectory passes over a directory that cannot be opened.
func inDirectory(dir string, act func(*os.Root)) {
	if root, err := os.OpenRoot(dir); err == nil {
		act(root)
		_ = root.Close()
	}
}

// Kept returns the version that the home in dir has of a file.
func Kept(dir, file string) (v Version) {
	var real, stored []byte
	inDirectory(path.Dir(file), func(project *os.Root) { real, _ = readFile(project, path.Base(file)) })
	inDirectory(dir, func(home *os.Root) { stored, _ = readFile(home, keptName(file)) })
	v.Of = hostpath.Digest(string(real))
	if of, text, _ := strings.Cut(string(stored), "\n"); of == v.Of {
		v.Text = text
	}
	return v
}

// Keep moves a command's version of a file, which began as seed, from a place in its
// store to the home in dir. What is not moved stays for the gate to hold, as when the
// user has changed the real file meanwhile.
func Keep(dir, file string, seed Version, store, place string) {
	inDirectory(dir, func(home *os.Root) {
		inDirectory(store, func(copies *os.Root) {
			switch text, err := readFile(copies, place); {
			case err != nil, text == nil && seed.Text == "":
			case text == nil:
				_ = home.Remove(keptName(file))
			case string(text) == seed.Text,
				Kept(dir, file).Of == seed.Of && replace(home, keptName(file), append([]byte(seed.Of+"\n"), text...), -1, -1) == nil:
				_ = copies.Remove(place)
			}
		})
	})
}
