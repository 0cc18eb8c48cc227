package wrap

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/profiles"
)

const wrapped = "wrapped"

// grants collect the flags of one server.
type grants struct {
	profiles.Grant
	notes []string
}

func (s *server) plan(configPath string, options Options) Outcome {
	outcome := Outcome{Name: s.name}
	flags, isWrapped := s.runFlags(options.Launcher)
	switch program := filepath.Base(s.command); {
	case s.unreachable != "":
		outcome.State = "left alone: " + s.unreachable
	case s.command == "":
		outcome.State = "left alone: not a stdio server"
	case isWrapped:
		outcome.State, outcome.Flags = "already wrapped", flags
		if !slices.Contains(flags, "--home") && !slices.Contains(flags, "--with") {
			outcome.Notes = []string{"what it writes in its home is lost when it stops; wrap it again after --undo"}
		}
		outcome.Notes = append(outcome.Notes, s.overriddenVariables(flags)...)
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
	// The client starts spawnguard with these, so their values stay out of argv.
	g := &grants{Grant: profiles.Merge(profiles.Grant{NamedOnly: true, Env: slices.Sorted(maps.Keys(s.env))}, options.Grant)}
	s.grantCode(g)
	if s.grantRegistry(g) && g.Cache == "" {
		// Another configuration's server of the same name must not share it.
		place := sha256.Sum256([]byte(configPath + "\x00" + s.base))
		g.Cache = s.name + "-" + hex.EncodeToString(place[:6])
	}
	whole := &grants{}
	whole.Grant, _ = profiles.Include(g.Grant, s.locate("."))
	if whole.Home == "" {
		// The same each time that this entry is wrapped, and no other entry's.
		g.Home = hostpath.Slug("mcp_"+s.name, configPath+"\x00"+s.base+"\x00"+s.name)
	}
	s.keepState(g, whole)
	if s.entry.member("envFile") != nil {
		g.notes = append(g.notes, `add --env NAME to its args for each variable in its "envFile"`)
	}
	if whole.covers(hostpath.Real(configPath)) {
		// It holds other servers' secrets, and these very flags.
		g.Hidden = append(g.Hidden, configPath)
		g.notes = append(g.notes, "it can read the directory of this configuration: keep no backup with secrets there")
	}
	if g.Net == profiles.HostNetwork {
		g.AllowedHosts = nil
	}
	for _, entry := range profiles.Entries(g.Grant) {
		if flags = append(flags, entry.Flag); entry.Value != "" {
			flags = append(flags, entry.Value)
		}
	}
	return flags, append(g.notes, s.overriddenVariables(flags)...)
}

func (g *grants) covers(path string) bool {
	return slices.ContainsFunc(slices.Concat(g.ReadOnly, g.Writable), func(dir string) bool { return hostpath.Within(path, dir) || hostpath.Within(path, hostpath.Real(dir)) })
}

// read shares something that exists, unless it is shared already or too wide.
func (g *grants) read(path string) {
	real := hostpath.Real(path)
	if hostpath.Exists(path) && !hostpath.IsSystem(path) && !g.covers(path) && !hostpath.HoldsHome(real) && !hostpath.IsCommonGround(real) {
		g.ReadOnly = append(slices.DeleteFunc(g.ReadOnly, func(old string) bool { return hostpath.Within(old, path) && !g.insideWritable(old) }), path)
	}
}

func (g *grants) insideWritable(path string) bool {
	return slices.ContainsFunc(g.Writable, func(dir string) bool { return hostpath.Within(path, dir) })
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
