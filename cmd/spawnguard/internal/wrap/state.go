package wrap

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// keepState looks at the paths that the entry names and no grant covers. In the
// sandbox a write there would succeed, and not reach the file that was meant.
func (s *server) keepState(g, whole *grants) {
	home := hostpath.Home()
	check := func(variable, path string) {
		if !filepath.IsAbs(path) || strings.Contains(path, ":") || whole.covers(path) || slices.Contains(whole.Sockets, path) {
			return
		}
		remedy := "to give it the real one, grant that"
		switch path = filepath.Clean(path); {
		case home != "" && hostpath.Within(path, home):
			g.notes = append(g.notes, path+" is in its own home, which starts empty; "+remedy)
		case !isTemporary(path):
		case variable == "" || home == "":
			g.notes = append(g.notes, "what it writes at "+path+" is lost when it stops; "+remedy)
		default:
			moved := filepath.Join(home, strings.ReplaceAll(path[1:], "/", "-"))
			g.Env = append(slices.DeleteFunc(g.Env, func(name string) bool { return name == variable }), variable+"="+moved)
			g.notes = append(g.notes, path+" would be lost when it stops, so "+variable+" is "+moved+" in its own home; "+remedy)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.env)) {
		setByFlag := slices.ContainsFunc(whole.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
		if !setByFlag && !slices.Contains([]string{"HOME", "PATH", "TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR"}, name) {
			check(name, s.env[name])
		}
	}
	for _, arg := range s.args {
		if flag, value, joined := strings.Cut(arg, "="); joined && strings.HasPrefix(flag, "-") {
			arg = value
		}
		check("", arg)
	}
}

// overriddenVariables warns of the entry's variables that the flags give a value.
func (s *server) overriddenVariables(flags []string) (notes []string) {
	for i := 1; i < len(flags); i++ {
		name, _, fixed := strings.Cut(flags[i], "=")
		if _, inEntry := s.env[name]; flags[i-1] == "--env" && fixed && inEntry {
			notes = append(notes, "editing "+name+" in the entry has no effect while --env sets it; to change it, use --undo, edit it and wrap again")
		}
	}
	return notes
}

// isTemporary reports whether path is in a directory that ends with the sandbox.
func isTemporary(path string) bool {
	return slices.ContainsFunc([]string{"/tmp", "/var/tmp", "/dev/shm"}, func(dir string) bool { return hostpath.Within(path, dir) })
}
