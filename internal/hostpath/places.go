package hostpath

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// UserDir returns the directory that variable names, or else fallback under the
// home directory, or else "". A relative value would lead into the workspace,
// and is ignored.
func UserDir(variable, fallback string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	if home := Home(); home != "" {
		return filepath.Join(home, fallback)
	}
	return ""
}

// Config returns a path in the user's own configuration of spawnguard, or "" if
// the user has no home directory.
func Config(names ...string) string {
	if dir := UserDir("XDG_CONFIG_HOME", ".config"); dir != "" {
		return filepath.Join(dir, "spawnguard", filepath.Join(names...))
	}
	return ""
}

// State is [Config] for what runs leave for later ones.
func State(names ...string) string {
	if dir := UserDir("XDG_STATE_HOME", ".local/state"); dir != "" {
		return filepath.Join(dir, "spawnguard", filepath.Join(names...))
	}
	return ""
}

// Repository returns the top of the work tree that the real path dir is in, or
// "". One that holds the home directory does not count.
func Repository(dir string) string {
	home := Real(Home())
	for top := dir; top != "/" && filepath.IsAbs(top) && !Within(home, top); top = filepath.Dir(top) {
		if Present(top+"/.git") && (top == dir || !IsPublic(top)) {
			return top
		}
	}
	return ""
}

// IsPublic reports a directory such as /tmp, where anyone could have put a file.
func IsPublic(dir string) bool { return modeOf(dir)&unix.S_ISVTX != 0 }

// HasManifest reports whether dir looks like a project though it is in no repository.
func HasManifest(dir string) bool {
	return slices.ContainsFunc(manifests, func(name string) bool { return Exists(dir + "/" + name) })
}

// IsManifest reports a file name that marks a project.
func IsManifest(name string) bool { return slices.Contains(manifests, name) }

var manifests = []string{"go.mod", "package.json", "Cargo.toml", "pyproject.toml", "requirements.txt", "Makefile"}

// Digest returns a file name that is particular to text.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// Slug returns a file name that is particular to key, and shows people the label.
func Slug(label, key string) string {
	label = strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, label)
	return label[:min(len(label), 32)] + "-" + Digest(key)
}

// WriteConfig replaces a file of the user's configuration, whole or not at all.
// Only the user can read it, since a variable's value may be a secret.
func WriteConfig(path string, data []byte) error {
	if path == "" {
		return errors.New("there is no home directory to save in; set HOME")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(Real(path), data, 0o600)
}

// RemoveAll is os.RemoveAll for a tree in which a command may have closed directories.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
