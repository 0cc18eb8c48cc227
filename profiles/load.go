package profiles

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

const (
	originFlags       = "command line"
	originEnvironment = "host environment"
	originDefaults    = "built-in defaults"
)

// Options are the command line's part of the configuration.
type Options struct {
	// File is --policy. It excludes the others.
	File string
	// Roots are --root. Allow and AllowWrite are the commands of --allow and
	// --allow-write.
	Roots, Allow, AllowWrite []string
	// Grant is what other flags add to every command's, whatever the source.
	Grant Grant
}

// Load reads the first source that it finds: options; $SPAWNGUARD_POLICY;
// mcp-shell-server's variables; mac-shell-mcp's file or variables; the file at
// [DefaultFile]. Sources are never merged.
func Load(options Options) (*Policy, error) {
	policy, err := firstSource(options)
	if err != nil {
		return nil, err
	}
	if err := policy.addFlags(options.Grant); err != nil {
		return nil, err
	}
	places := configurationPlaces()
	for _, journal := range []string{hostpath.State(), os.Getenv("SPAWNGUARD_AUDIT_DIR")} {
		if filepath.IsAbs(journal) && hostpath.Exists(journal) {
			places = append(places, journal)
		}
	}
	for _, path := range places {
		if path != policy.AuditLogDir && !slices.Contains(policy.Protected, path) {
			policy.Protected = append(policy.Protected, path)
		}
	}
	if policy.Habits().DistrustsRoots {
		for _, dir := range policy.ProgramDirectories {
			if hostpath.WithinAny(hostpath.Real(dir), policy.workspace()) {
				policy.Protected = append(policy.Protected, dir)
			}
		}
	}
	for _, name := range policy.Habits().ignored {
		if os.Getenv(name) != "" {
			policy.Warnings = append(policy.Warnings, fmt.Sprintf("%s is ignored, because sources are never merged; in use: %s", name, policy.Origin))
		}
	}
	return policy, nil
}

// addFlags puts the set-ups that flags name beneath the policy's keys too, so
// that their limits can replace its defaults.
func (p *Policy) addFlags(flags Grant) (err error) {
	if p.beside, err = Include(flags, p.base()); err != nil || flags.with == nil {
		return err
	}
	p.with, p.from = flags.with, p.origin()
	p.Grants, err = Include(p.Grants, p.base())
	return err
}

// base is where the relative paths of set-ups start.
func (p *Policy) base() string {
	if len(p.Roots) > 0 {
		return p.Roots[0]
	}
	return ""
}

func firstSource(options Options) (*Policy, error) {
	hasFlags := len(options.Roots)+len(options.Allow)+len(options.AllowWrite) > 0
	switch {
	case options.File != "" && hasFlags:
		return nil, errors.New("--policy cannot be combined with --root, --allow or --allow-write: put them in the file")
	case options.File != "":
		policy, err := ReadFile(options.File)
		if err == nil {
			policy.ToolSets = []ToolSet{GuardTools, ScopedTools}
		}
		return policy, err
	case hasFlags:
		return fromFlags(options)
	case os.Getenv("SPAWNGUARD_POLICY") != "":
		return readFileNamedBy("SPAWNGUARD_POLICY", File)
	case anySet("ALLOW_COMMANDS", "ALLOWED_COMMANDS", "ALLOW_PATTERNS"):
		return fromShellServerVariables()
	case os.Getenv("MAC_SHELL_MCP_CONFIG") != "":
		return readFileNamedBy("MAC_SHELL_MCP_CONFIG", MacShell)
	case hostpath.Present(macShellFile()):
		return readFile(macShellFile(), MacShell)
	case os.Getenv("MAC_SHELL_ROOTS") != "" || os.Getenv("MAC_SHELL_COMMANDS") != "":
		return fromMacShellVariables()
	case hostpath.Present(DefaultFile()):
		return readFile(DefaultFile(), File)
	}
	return unconfigured()
}

func readFileNamedBy(variable string, source Source) (*Policy, error) {
	path := os.Getenv(variable)
	if !filepath.IsAbs(path) && path[0] != '~' {
		return nil, fmt.Errorf("%s=%s: give an absolute path; a policy is never read from the working directory", variable, path)
	}
	policy, err := readFile(path, source)
	if err != nil {
		return nil, fmt.Errorf("%w (named by %s)", err, variable)
	}
	return policy, nil
}

// DefaultFile returns where the user's own policy is looked for, or "" if the
// user has no home directory.
func DefaultFile() string {
	return hostpath.Config("policy.json")
}

func fromFlags(options Options) (*Policy, error) {
	policy := &Policy{
		Source: Flags, Origin: originFlags, ToolSets: []ToolSet{GuardTools, ScopedTools},
		ProgramDirectories: pathDirectories(os.Getenv("PATH")),
		Commands:           map[string]Command{},
	}
	policy.allow(options.Allow, Read)
	policy.allow(options.AllowWrite, Write)
	if len(options.Allow)+len(options.AllowWrite) == 0 {
		policy.Commands = defaultCommands()
	}
	err := policy.addRoots(options.Roots, "--root")
	if len(options.Roots) == 0 {
		err = policy.readRootsVariable()
	}
	return policy, cmp.Or(err, policy.readNetworkVariables(), policy.readAuditVariable(hostpath.State()))
}

func unconfigured() (*Policy, error) {
	policy := &Policy{
		Source: Unconfigured, Origin: originDefaults, ToolSets: []ToolSet{GuardTools},
		ProgramDirectories: systemProgramDirectories(),
	}
	return policy, cmp.Or(policy.readRootsVariable(), policy.readAuditVariable(hostpath.State()))
}

func systemProgramDirectories() []string {
	return []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
}

// allow lists commands that take any arguments. An entry may be a comma list.
func (p *Policy) allow(entries []string, effect Effect) {
	for _, entry := range entries {
		for _, name := range commaList(entry) {
			p.Commands[name] = Command{Name: name, Program: name, Effect: effect, Permission: Allow}
		}
	}
}

func (p *Policy) addRoots(paths []string, namedBy string) error {
	for _, path := range paths {
		root, err := resolveRoot(path, "")
		if err != nil {
			return fmt.Errorf("%s: %w", namedBy, err)
		}
		p.Roots = append(p.Roots, root)
	}
	return nil
}
