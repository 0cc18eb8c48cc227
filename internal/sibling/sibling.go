// Package sibling finds spawnguard's other programs.
package sibling

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Find never looks on PATH, which may lead to a directory that sandboxes
// can write.
func Find(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name))
	if err != nil {
		return "", fmt.Errorf("%s is not installed: put it in %s, as \"make install\" does", name, filepath.Dir(self))
	}
	return path, nil
}
