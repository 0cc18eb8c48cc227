package wrap

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spawnguard/spawnguard/internal/hostpath"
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
	if g.covers(hostpath.Real(configPath)) {
		// It holds other servers' secrets, and these very flags.
		add("--hide", configPath)
		g.notes = append(g.notes, "it can read the directory of this configuration: keep no backup with secrets there")
	}
	add("--allow-host", g.hosts...)
	add("--env", g.env...)
	return flags, g.notes
}

func (g *grants) covers(path string) bool {
	return slices.ContainsFunc(slices.Concat(g.readOnly, g.writable), func(dir string) bool { return hostpath.Within(path, dir) || hostpath.Within(path, hostpath.Real(dir)) })
}

// read shares something that exists, unless it is shared already or too wide.
func (g *grants) read(path string) {
	real := hostpath.Real(path)
	if hostpath.Exists(path) && !hostpath.IsSystem(path) && !g.covers(path) && !hostpath.HoldsHome(real) && !hostpath.IsCommonGround(real) {
		g.readOnly = append(slices.DeleteFunc(g.readOnly, func(old string) bool { return hostpath.Within(old, path) && !g.insideWritable(old) }), path)
	}
}

func (g *grants) insideWritable(path string) bool {
	return slices.ContainsFunc(g.writable, func(dir string) bool { return hostpath.Within(path, dir) })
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
