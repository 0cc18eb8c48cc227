package profiles

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/environ"
	"github.com/spawnguard/spawnguard/internal/homes"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/toolconfig"
	"github.com/spawnguard/spawnguard/nsjail"
)

func parseHomeName(name string) (string, error) { return name, checkName("a home", name) }

func parseLogin(text string) (string, error) {
	_, _, err := homes.ParseLogin(text)
	return text, err
}

// addHome gives spec the lasting home, for a command that works in project. Where
// there is none, the paths that it is given stand for one.
func (g *Grant) addHome(spec *nsjail.Spec, project string) error {
	switch {
	case g.Home == "" && (g.HomePerProject || len(g.HomeLogins)+len(g.HomeKeeps) > 0):
		return errors.New(`a home that is kept for each project, or has logins or files to keep, needs a name: add --home NAME (key "home")`)
	case g.Home == "":
		return nil
	case homes.Root() == "":
		return errors.New("there is no directory to keep a home in; set HOME or XDG_STATE_HOME")
	}
	home := homes.Home{Name: g.Home, Logins: g.HomeLogins}
	if g.site != nil && g.site.policy.people.user != "" {
		home.Name += "-" + hostpath.Digest(g.site.policy.people.user) // each user of a shared server has their own
	}
	if file, set := environ.Lookup(spec.Env, "GIT_CONFIG_SYSTEM"); set {
		home.GitConfig = "[include]\n\tpath = " + toolconfig.QuoteGit(file) + "\n"
	}
	if g.HomePerProject {
		home = home.For(cmp.Or(project, strings.Join(slices.Concat(g.Writable, g.ReadOnly), " "), "/"))
	}
	uid, gid := -1, -1
	if user := spec.User; user != nil {
		uid, gid = int(user.UID), int(user.GID)
	}
	spec.Kept = hostpath.Reals(g.HomeKeeps)
	spec.Home, spec.Accompany = home.Dir(), func() (func(), error) { return home.Enter(uid, gid) }
	return checkName("a home", g.Home)
}
