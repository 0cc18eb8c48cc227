package wrap

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const wrapped = "wrapped"

// grants collect the flags of one server.
type grants struct {
	readOnly, writable, hosts, env []string
	notes                          []string
}

func (s *server) plan(configPath string, options Options) Outcome {
	outcome := Outcome{Name: s.name}
	switch program := filepath.Base(s.command); {
	case s.command == "":
		outcome.State = "left alone: not a stdio server"
	case (program == "spawnguard" || s.command == options.Launcher) && len(s.args) > 0 && s.args[0] == "run":
		outcome.State, outcome.Flags = "already wrapped", s.args[1:]
		if end := slices.Index(outcome.Flags, "--"); end >= 0 {
			outcome.Flags = outcome.Flags[:end]
		}
	case program == "spawnguard" || program == "spawnguard-mcp":
		outcome.State = "left alone: it confines its commands itself"
	case program == "docker" || program == "podman":
		outcome.State = "left alone: a container engine cannot run inside a sandbox"
	default:
		outcome.State = wrapped
		outcome.Flags, outcome.Notes = s.flags(configPath, options)
	}
	return outcome
}

func (s *server) flags(configPath string, options Options) (flags, notes []string) {
	g := &grants{readOnly: slices.Clone(options.ReadOnly), writable: options.Writable, hosts: slices.Clone(options.AllowHosts)}
	// The client starts spawnguard with these, so their values stay out of argv.
	g.env = slices.Sorted(maps.Keys(s.env))
	s.grantCode(g)
	flags = []string{"--named-only"}
	if s.grantRegistry(g) {
		// Another configuration's server of the same name must not share it.
		place := sha256.Sum256([]byte(configPath + "\x00" + s.base))
		flags = append(flags, "--cache", s.name+"-"+hex.EncodeToString(place[:6]))
	}
	add := func(flag string, values ...string) {
		for i, value := range values {
			if slices.Index(values, value) == i {
				flags = append(flags, flag, value)
			}
		}
	}
	add("--ro", g.readOnly...)
	add("--rw", g.writable...)
	if g.covers(realPath(configPath)) {
		// It holds other servers' secrets, and these very flags.
		add("--hide", configPath)
		g.notes = append(g.notes, "it can read the directory of this configuration: keep no backup with secrets there")
	}
	add("--allow-host", g.hosts...)
	add("--env", g.env...)
	return flags, g.notes
}

func (g *grants) covers(path string) bool {
	return slices.ContainsFunc(slices.Concat(g.readOnly, g.writable), func(dir string) bool { return within(path, dir) || within(path, realPath(dir)) })
}

// read shares something that exists, unless it is shared already or too wide.
func (g *grants) read(path string) {
	common := slices.Contains([]string{"/tmp", "/var", "/var/tmp", "/run", "/home"}, realPath(path))
	if exists(path) && !isSystemPath(path) && !g.covers(path) && !holdsHome(path) && !common {
		g.readOnly = append(slices.DeleteFunc(g.readOnly, func(old string) bool { return within(old, path) && !g.insideWritable(old) }), path)
	}
}

func (g *grants) insideWritable(path string) bool {
	return slices.ContainsFunc(g.writable, func(dir string) bool { return within(path, dir) })
}

// locate makes a path of the entry absolute.
func (s *server) locate(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	if filepath.IsAbs(s.cwd) {
		return filepath.Join(s.cwd, path)
	}
	return filepath.Join(s.base, s.cwd, path)
}

func within(path, dir string) bool {
	rest, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rest)
}

func realPath(path string) string {
	resolved, _ := filepath.EvalSymlinks(path)
	return cmp.Or(resolved, path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func holdsHome(dir string) bool {
	home, _ := os.UserHomeDir()
	return realPath(dir) == "/" || within(realPath(home), realPath(dir))
}

func isSystemPath(path string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return slices.Contains([]string{"usr", "bin", "sbin", "lib", "lib64", "opt", "etc", "nix"}, top)
}
