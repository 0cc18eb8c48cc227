package profiles

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// under joins name to dir, unless there is no dir.
func under(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, name)
}

// absolute expands a leading ~ and takes a relative path from base, or from the
// working directory if base is "".
func absolute(path, base string) (string, error) {
	switch {
	case path == "":
		return "", errors.New("a path cannot be empty")
	case strings.ContainsRune(path, 0):
		return "", fmt.Errorf("%q is not a path", path)
	case path == "~" || strings.HasPrefix(path, "~/"):
		home := hostpath.Home()
		if home == "" {
			return "", fmt.Errorf("%s: there is no home directory; set HOME", path)
		}
		return filepath.Join(home, path[1:]), nil
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	}
	return filepath.Abs(filepath.Join(base, path))
}

// resolveRoot returns the real path of a directory that is fit to be a root.
func resolveRoot(path, base string) (string, error) {
	path, err := absolute(path, base)
	if err != nil {
		return "", err
	}
	root, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("root %s does not exist", path)
	} else if err != nil {
		return "", fmt.Errorf("root %s: %w", path, err)
	}
	if !hostpath.IsDir(root) {
		return "", fmt.Errorf("root %s is not a directory", path)
	}
	if hostpath.HoldsHome(root) {
		return "", fmt.Errorf("root %s is too wide: name a project's directory, not / or one that holds the home directory", path)
	}
	return root, nil
}

// pathDirectories returns the absolute directories of a PATH value.
func pathDirectories(value string) []string {
	dirs := []string{}
	for _, dir := range filepath.SplitList(value) {
		if dir = filepath.Clean(dir); filepath.IsAbs(dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// findProgram returns the path of a program given by its absolute path or by
// its name in dirs, or "".
func findProgram(program string, dirs []string) string {
	if strings.Contains(program, "/") {
		if filepath.IsAbs(program) && hostpath.IsProgram(program) {
			return program
		}
		return ""
	}
	for _, dir := range dirs {
		if path := filepath.Join(dir, program); hostpath.IsProgram(path) {
			return path
		}
	}
	return ""
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// absolute takes a flag's path as the kernel would: the shell has had its turn
// at ~, and link/.. is not the directory that holds link.
func (r *reading) absolute(text string) (string, error) {
	if r.base != "" || text == "" || text[0] == '~' && !hostpath.Present(text) {
		return absolute(text, r.base)
	}
	if !filepath.IsAbs(text) {
		here, err := unix.Getwd()
		if err != nil {
			return "", fmt.Errorf("the working directory: %w", err)
		}
		text = here + "/" + text
	}
	if clean := filepath.Clean(text); !strings.Contains(text, "..") || !hostpath.Exists(text) || hostpath.Real(text) == hostpath.Real(clean) {
		return clean, nil
	}
	return text, nil
}
