// Package homes keeps home directories that last from one run to the next.
//
// The home NAME is the directory NAME under [Root], which holds:
//
//	version        the number of this layout; a run holds a shared lock on it
//	logins/        the newest content of each login
//	all/           the place that every project shares, or
//	projects/SLUG/ a place for each project, with a link "project" to that
//
// A place holds files/, which is all that a command sees, and seen/, the logins as
// they were when it last agreed with logins/.
package homes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

const version = "1"

// Root returns the directory of all homes, or "" for a user with no home.
func Root() string { return hostpath.State("homes") }

// A Home is one directory that a command can have as its home.
type Home struct {
	Name string
	// Project, unless empty, is the one project that it is kept for. See [Home.For].
	Project string
	slug    string
	// Logins are kept alike in all the directories of that Name. See [ParseLogin].
	Logins []string
	// GitConfig, unless empty, is the text of the user's settings for git.
	GitConfig string
}

// For returns the home of that name that is kept for a project. A directory that
// later takes the project's path is another project.
func (h Home) For(project string) Home {
	h.Project, h.slug = project, hostpath.Slug(filepath.Base(project), project+"\x00"+hostpath.Identity(project))
	return h
}

// IsOutdated reports a home whose project is no longer at its path.
func (h Home) IsOutdated() bool { return h.Project != "" && h.slug != h.For(h.Project).slug }

func (h Home) top() string { return filepath.Join(Root(), h.Name) }

func (h Home) place() string {
	if h.Project == "" {
		return h.top() + "/all"
	}
	return h.top() + "/projects/" + h.slug
}

// Dir returns the directory, which [Home.Enter] makes.
func (h Home) Dir() string { return h.place() + "/files" }

// Enter makes the home if it is new, for an owner whose ids are -1 for the caller's,
// and keeps its logins up to date until leave is called.
func (h Home) Enter(uid, gid int) (leave func(), err error) {
	use, err := h.make(uid, gid)
	if err != nil {
		return nil, fmt.Errorf("home %s: %w", h.Name, err)
	}
	h.addGitConfig(uid, gid)
	stop := (&keeper{h, uid, gid}).start()
	return func() {
		stop()
		_ = use.Close()
	}, nil
}

func (h Home) make(uid, gid int) (use *os.File, err error) {
	if err := os.MkdirAll(h.top(), 0o700); err != nil {
		return nil, err
	}
	if !hostpath.Present(h.top() + "/version") {
		// Not by a rename, which would part two first runs' locks.
		if err := os.WriteFile(h.top()+"/version", []byte(version+"\n"), 0o600); err != nil {
			return nil, err
		}
	}
	if use, err = h.lock(unix.LOCK_SH); err != nil {
		return nil, err
	}
	err = errors.Join(os.MkdirAll(h.Dir(), 0o700), os.Chown(h.Dir(), uid, gid))
	if err != nil {
		return nil, errors.Join(err, use.Close())
	}
	if h.Project != "" {
		_ = os.Symlink(h.Project, h.place()+"/project") // it is only for List
	}
	return use, nil
}

// addGitConfig has a new home's .gitconfig include the settings. A sandbox has them
// as git's system file, which Gemini CLI turns off for the commands that it runs.
func (h Home) addGitConfig(uid, gid int) {
	files, err := os.OpenRoot(h.Dir())
	if err != nil {
		return
	}
	defer func() { _ = files.Close() }()
	const included = ".spawnguard/gitconfig"
	if old, _ := readFile(files, included); h.GitConfig == "" || string(old) == h.GitConfig || replace(files, included, []byte(h.GitConfig), uid, gid) != nil {
		return
	}
	if _, err := files.Lstat(".gitconfig"); err != nil {
		_ = replace(files, ".gitconfig", []byte("[include]\n\tpath = "+included+"\n"), uid, gid)
	}
}

func (h Home) lock(how int) (*os.File, error) {
	name := h.top() + "/version"
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	if found := strings.TrimSpace(string(text)); found != version && found != "" {
		return nil, fmt.Errorf("it has version %.20q, and this spawnguard knows %s; upgrade spawnguard", found, version)
	}
	return lockFile(name, how)
}

func lockFile(name string, how int) (*os.File, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Exists reports whether anything is kept under a name, if only its logins.
func Exists(name string) bool {
	return Root() != "" && name == filepath.Base(name) && filepath.IsLocal(name) && hostpath.Exists(Home{Name: name}.top()+"/version")
}

// List returns the homes that exist, without their logins.
func List() (homes []Home) {
	names, _ := os.ReadDir(Root())
	for _, name := range names {
		h := Home{Name: name.Name()}
		if hostpath.IsDir(h.Dir()) {
			homes = append(homes, h)
		}
		places, _ := os.ReadDir(h.top() + "/projects")
		for _, place := range places {
			if project, err := os.Readlink(h.top() + "/projects/" + place.Name() + "/project"); err == nil {
				homes = append(homes, Home{Name: h.Name, Project: project, slug: place.Name()})
			}
		}
	}
	return homes
}

// Remove deletes the home of h's Project, or with none all that has its Name.
func (h Home) Remove() error {
	use, err := h.lock(unix.LOCK_EX | unix.LOCK_NB)
	switch {
	case errors.Is(err, unix.EWOULDBLOCK):
		return fmt.Errorf("home %s is in use by a running command", h.Name)
	case err != nil:
		return fmt.Errorf("home %s: %w", h.Name, err)
	}
	defer func() { _ = use.Close() }()
	if h.Project != "" {
		return hostpath.RemoveAll(h.place())
	}
	// The version goes last, so that a removal which fails can be repeated.
	return errors.Join(hostpath.RemoveAll(h.top()+"/all"), hostpath.RemoveAll(h.top()+"/projects"), hostpath.RemoveAll(h.top()))
}
