package profiles

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// homeDir returns the user's home directory, or "" if there is none.
func homeDir() string {
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Clean(home)
	}
	if account, err := user.Current(); err == nil && filepath.IsAbs(account.HomeDir) {
		return account.HomeDir
	}
	return ""
}

// userDir returns the directory that variable names, or else fallback under the
// home directory, or else "". A relative value would lead into the workspace,
// and is ignored.
func userDir(variable, fallback string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return under(homeDir(), fallback)
}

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
		home := homeDir()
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
	if !isDir(root) {
		return "", fmt.Errorf("root %s is not a directory", path)
	}
	if holdsHome(root) {
		return "", fmt.Errorf("root %s is too wide: name a project's directory, not / or one that holds the home directory", path)
	}
	return root, nil
}

// holdsHome reports whether the real path dir is /, the home directory or one
// of its ancestors.
func holdsHome(dir string) bool {
	return dir == "/" || within(realPath(homeDir()), dir)
}

// realPath resolves the symlinks of an absolute path, if it exists.
func realPath(path string) string {
	resolved, _, _ := follow(path, nil)
	return cmp.Or(resolved, path)
}

// realPaths also takes relative paths from the working directory.
func realPaths(paths []string) []string {
	resolved := make([]string, len(paths))
	for i, path := range paths {
		path, _ = filepath.Abs(path)
		resolved[i] = realPath(path)
	}
	return resolved
}

// within reports whether the clean path is dir or lies beneath it.
func within(path, dir string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return found && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(path, dir) })
}

// modeOf returns a file's type and permissions, or zero if there is none.
func modeOf(path string) uint32 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Mode
}

func exists(path string) bool { return modeOf(path) != 0 }
func isDir(path string) bool  { return modeOf(path)&unix.S_IFMT == unix.S_IFDIR }

func isProgram(path string) bool {
	mode := modeOf(path)
	return mode&unix.S_IFMT == unix.S_IFREG && mode&0o111 != 0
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
		if filepath.IsAbs(program) && isProgram(program) {
			return program
		}
		return ""
	}
	for _, dir := range dirs {
		if path := filepath.Join(dir, program); isProgram(path) {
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
