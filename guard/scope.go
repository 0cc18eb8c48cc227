package guard

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// readable returns the real path of an existing file or directory that the
// policy's commands can read.
func (g *Guard) readable(path string) (string, error) {
	real, err := filepath.EvalSymlinks(from(g.defaultDir, path))
	if err != nil {
		return "", refuse(BadDirectory, path, "%s: %v", printable.Clip(path), pathCause(err))
	}
	common := g.policy.Grant(profiles.Command{})
	if !covered(real, g.policy.Roots, common.ReadOnly, common.Writable) {
		return "", g.refuseOutside(path, real)
	}
	if covered(real, common.Hidden) {
		return "", refuseHidden(real)
	}
	return real, nil
}

// workingDir returns the real path of the directory that a request names.
func (e *engine) workingDir(dir string) (string, error) {
	if dir == "" {
		return e.defaultDir, nil
	}
	if slices.Contains(e.policy.Roots, dir) {
		return dir, nil
	}
	if e.defaultDir == "" && !filepath.IsAbs(dir) {
		return "", e.refuseOutside(dir, dir)
	}
	real, err := filepath.EvalSymlinks(from(e.defaultDir, dir))
	if errors.Is(err, fs.ErrNotExist) {
		return "", refuse(BadDirectory, dir, "Directory does not exist: %s", printable.Clip(dir))
	} else if err != nil {
		return "", refuse(BadDirectory, dir, "Directory is not accessible: %s: %v", printable.Clip(dir), pathCause(err))
	}
	if info, err := os.Stat(real); err != nil || !info.IsDir() {
		return "", refuse(BadDirectory, dir, "Not a directory: %s", printable.Clip(dir))
	}
	return real, nil
}

// A scope finds the paths outside the roots and grants that one command names.
type scope struct {
	*engine
	spec   *nsjail.Spec
	dir    string
	writes bool
	// mayAsk collects such paths in outside, where they would be refused.
	mayAsk  bool
	outside []string
}

func (s *scope) check(program string, command *Command) error {
	if s.dir != "" && !s.shared(s.dir) {
		if err := s.leave(s.dir, s.dir); err != nil {
			return err
		}
	}
	for found := range operands(program, command.Args) {
		if err := s.checkWord(found); err != nil {
			return err
		}
	}
	for _, redirect := range command.Redirects {
		if redirect.Path == "" {
			continue
		}
		if err := s.checkWord(operand{word: redirect.Path, isCreated: redirect.Flag&os.O_CREATE != 0}); err != nil {
			return err
		}
	}
	return nil
}

func (s *scope) checkWord(found operand) error {
	word := found.word
	if len(word) >= syscall.PathMax || s.dir == "" && !filepath.IsAbs(word) || isPrivateDevice(word) {
		return nil
	}
	path := from(s.dir, word)
	info, err := os.Lstat(path)
	if err != nil && (!s.writes || !strings.Contains(word, "/")) {
		return nil
	}
	if err != nil {
		return s.checkNewFile(found, path)
	}
	isLink, real := info.Mode()&fs.ModeSymlink != 0, path
	switch {
	case isLink && found.isEntry:
		real, err = realParent(path)
		real = filepath.Join(real, filepath.Base(path))
	case isLink || word == ".." || strings.Contains(word, "/"):
		real, err = filepath.EvalSymlinks(path)
	}
	if isLink && found.isCreated && errors.Is(err, fs.ErrNotExist) {
		target, _ := os.Readlink(path)
		return s.checkNewFile(found, from(filepath.Dir(path), target))
	}
	if err != nil || found.inFlag && isHarmlessInFlag(real) {
		return nil
	}
	switch shared := s.shared(real); {
	case (shared || s.mayAsk) && s.behindUnseenLink(word, real):
		return refuse(BadArgument, word, "%s leads through a symlink that the sandbox does not show; name it as %s", printable.Clip(word), real)
	case !shared && found.isEntry && s.mayAsk:
		return s.leave(word, filepath.Dir(real))
	case !shared:
		return s.leave(word, real)
	case !s.habits.DistrustsRoots || !hasOtherNames(info):
		return nil
	case s.mayAsk:
		return s.leave(word, real)
	}
	return refuse(OutsideRoots, word, "%s has several hard links, and another may lie outside the roots; use a copy of it", printable.Clip(word))
}

// checkNewFile catches a file that would be made outside the roots. In the
// private /tmp or home that would succeed, and what was moved there would be lost.
func (s *scope) checkNewFile(found operand, path string) error {
	parent, err := realParent(path)
	for errors.Is(err, fs.ErrNotExist) { // mkdir -p makes the directories too
		path, _ = filepath.Split(strings.TrimRight(path, "/"))
		parent, err = realParent(path)
	}
	if err != nil || parent == "/" || s.shared(parent) || found.inFlag && isHarmlessInFlag(parent) {
		return nil
	}
	return s.leave(found.word, parent)
}

func (s *scope) shared(real string) bool {
	return hostpath.WithinAny(real, s.policy.Roots) || hostpath.WithinAny(real, s.outside) || covered(real, s.spec.Writable, s.spec.ReadOnly, s.spec.Sockets, s.spec.Devices)
}

// behindUnseenLink reports whether the command would not find real by word.
func (s *scope) behindUnseenLink(word, real string) bool {
	word = filepath.Clean(word)
	return filepath.IsAbs(word) && word != real && !hostpath.WithinAny(word, slices.Concat(s.spec.ReadOnly, s.spec.Writable, s.spec.Sockets, s.spec.Devices, s.outside, hostpath.SystemDirectories))
}

// leave handles a word that leads outside.
func (s *scope) leave(word, real string) error {
	switch {
	case !s.mayAsk:
		return s.refuseOutside(word, real)
	case covered(real, s.spec.Hidden):
		return refuseHidden(real)
	case hostpath.IsKernel(real) || isSpecial(real):
		return refuse(OutsideRoots, word, "%s is a device, a socket or a view of the host's kernel, and cannot be shared for one call; grant it in a policy", real)
	case s.writes && slices.ContainsFunc(slices.Concat(s.spec.Protected, s.spec.SearchPath), func(p string) bool { return hostpath.Within(real, p) || hostpath.Within(p, real) }):
		return refuse(OutsideRoots, word, "%s is or holds a protected location (the policy, the journal or a program directory), and is never writable; name a narrower path", real)
	}
	s.outside = append(s.outside, real)
	return nil
}

func (e *engine) refuseOutside(word, real string) *Refusal {
	what, roots := printable.Clip(word), strings.Join(e.policy.Roots, ", ")
	if word != real {
		what += " (" + real + ")"
	}
	if roots == "" {
		roots = "there are none"
	}
	return refuse(OutsideRoots, word, "%s is outside the allowed roots (%s); to allow it, %s", what, roots, e.policy.HowToAddRoot())
}

func refuseHidden(real string) *Refusal {
	return refuse(OutsideRoots, real, `%s is hidden; to allow it, take it out of the policy's "hidden"`, real)
}

// from takes path from dir without cleaning it: link/.. is not the directory
// that holds link.
func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

func realParent(path string) (string, error) {
	parent, _ := filepath.Split(strings.TrimRight(path, "/"))
	return filepath.EvalSymlinks(parent)
}

// isPrivateDevice reports whether each sandbox has its own file of that name.
func isPrivateDevice(path string) bool {
	switch path {
	case "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/stdin", "/dev/stdout", "/dev/stderr":
		return true
	}
	return strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/")
}

// isHarmlessInFlag is for such as -I/usr/include and -d/.
func isHarmlessInFlag(real string) bool { return real == "/" || hostpath.Within(real, "/usr") }

func isSpecial(real string) bool {
	info, err := os.Stat(real)
	return err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

func hasOtherNames(info fs.FileInfo) bool {
	stat, known := info.Sys().(*syscall.Stat_t)
	return known && info.Mode().IsRegular() && stat.Nlink > 1
}

func pathCause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// covered is withinAny for a policy's paths, which may lead through symlinks.
func covered(real string, lists ...[]string) bool {
	return slices.ContainsFunc(slices.Concat(lists...), func(path string) bool {
		resolved, _ := filepath.EvalSymlinks(path)
		return hostpath.Within(real, resolved)
	})
}
