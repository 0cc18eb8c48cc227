// Package toolconfig picks from the user's tool configurations what a sandbox
// needs, and leaves the credentials behind.
package toolconfig

import (
	"iter"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A User is where configurations are looked for.
type User struct {
	Home string
	// Trusts, unless nil, says whether a file may name what a sandbox gets.
	Trusts func(path string) bool
	// SharesCertificates is asked to share the authorities that a configuration
	// names. If it is nil or declines, the setting is left out.
	SharesCertificates func(path string) bool
}

const maxFileBytes = 1 << 20

// read returns the text of a regular file, or "".
func read(path string) string {
	// Most of these files are absent, and this runs on every launch.
	var stat unix.Stat_t
	if !filepath.IsAbs(path) || unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size > maxFileBytes {
		return ""
	}
	// Opened by hand, because os.Open starts the runtime's poller.
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Close(fd) }()
	data := make([]byte, stat.Size)
	n, _ := unix.Read(fd, data)
	return strings.TrimPrefix(string(data[:max(n, 0)]), "\ufeff")
}

func (u User) trusts(path string) bool { return u.Trusts == nil || u.Trusts(path) }

func (u User) readTrusted(path string) string {
	if text := read(path); text != "" && u.trusts(path) {
		return text
	}
	return ""
}

// certificates returns the path that a setting names, if it is shared, or "".
func (u User) certificates(path string) string {
	for _, home := range []string{"~/", "${HOME}/"} {
		if rest, inHome := strings.CutPrefix(path, home); inHome {
			path = filepath.Join(u.Home, rest)
		}
	}
	if u.SharesCertificates == nil || !u.SharesCertificates(path) {
		return ""
	}
	return path
}

func (u User) configFile(name string) string {
	if dir := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, name)
	}
	return filepath.Join(u.Home, ".config", name)
}

// An assignment is a NAME=VALUE line under a [section].
type assignment struct{ section, name, value string }

// assignments reads the line-based part of INI and TOML, which is all that
// registry settings use.
func assignments(text string) iter.Seq[assignment] {
	return func(yield func(assignment) bool) {
		section := ""
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			name, value, assigns := strings.Cut(line, "=")
			switch {
			case line == "" || line[0] == '#' || line[0] == ';':
			case line[0] == '[':
				section, _, _ = strings.Cut(strings.TrimLeft(line, "["), "]")
			case assigns:
				value, _, _ = strings.Cut(value, " #")
				if !yield(assignment{section, strings.TrimSpace(name), strings.Trim(value, " \t\"'")}) {
					return
				}
			}
		}
	}
}

// lookup returns the last value of name in section.
func lookup(text, section, name string) (value string) {
	for a := range assignments(text) {
		if a.section == section && a.name == name {
			value = a.value
		}
	}
	return value
}
