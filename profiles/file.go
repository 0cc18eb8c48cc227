package profiles

import (
	"cmp"
	_ "embed"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/jsonc"
)

const (
	fileVersion = 1
	maxFileMiB  = 1
)

//go:embed policy.schema.json
var schema string

// Schema returns the JSON Schema of the policy file.
func Schema() string { return schema }

// ReadFile reads one policy file. One at the place of mac-shell-mcp's is read as
// that, since as spawnguard's own it would allow more.
func ReadFile(path string) (*Policy, error) {
	for _, macShell := range []string{os.Getenv("MAC_SHELL_MCP_CONFIG"), macShellFile()} {
		if named, _ := absolute(path, ""); sameFile(named, macShell) {
			return readFile(path, MacShell)
		}
	}
	return readFile(path, File)
}

func readFile(path string, source Source) (*Policy, error) {
	path, err := absolute(path, "")
	if err != nil {
		return nil, err
	}
	data, err := jsonc.ReadFile(path, maxFileMiB)
	if err != nil {
		return nil, err
	}
	return parseFile(path, data, source)
}

func parseFile(path string, data []byte, source Source) (*Policy, error) {
	document, err := jsonc.Parse(path, data)
	if err != nil {
		return nil, err
	}
	policy, auditDir := macShellDefaults(path), macShellAuditDir()
	if source == File {
		policy, auditDir = &Policy{
			Source: File, Origin: path, ToolSets: []ToolSet{GuardTools, ScopedTools},
			ProgramDirectories: pathDirectories(os.Getenv("PATH")), Commands: defaultCommands(),
		}, defaultAuditDir()
	}
	d := &decoder{document: document, base: filepath.Dir(path), policy: policy}
	// The version first: a later release's keys are no typing mistakes.
	if version := document.Root.Find("/version"); version != nil && source == File {
		if number := d.positive(value{version, "version"}, math.MaxInt32); number != fileVersion {
			d.fail(value{version, "version"}, "is %d, and this release reads version %d", number, fileVersion)
		}
	}
	d.object(&document.Root, "a policy", d.policyKeys())
	d.refuseSteeredPaths()
	if d.err != nil {
		return nil, d.err
	}
	policy.Protected = append(policy.Protected, path)
	if source == MacShell && !slices.ContainsFunc(policy.workspace(), func(dir string) bool { return hostpath.Within(dir, hostpath.Real(d.base)) }) {
		policy.Protected = append(policy.Protected, d.base)
	}
	if policy.AuditLogDir == "" {
		return policy, policy.readAuditVariable(auditDir)
	}
	return policy, nil
}

func (d *decoder) policyKeys() []key {
	p := d.policy
	return append(d.grantKeys(&p.Grants),
		key{"$schema", func(v value) { d.text(v) }},
		key{"version", func(value) {}},
		key{"allowedRoots", func(v value) { p.Roots = d.list(v, d.root) }},
		key{"programDirectories", func(v value) { p.ProgramDirectories = d.list(v, d.path) }},
		key{"commands", d.commands},
		key{"deniedCommands", func(v value) { p.DeniedCommands = d.list(v, d.name) }},
		key{"enabledTools", func(v value) { p.EnabledTools = d.list(v, d.name) }},
		key{"auditLogDir", func(v value) { p.AuditLogDir = d.path(v) }},
		key{"timeoutMs", func(v value) { p.Timeout = time.Duration(d.positive(v, math.MaxInt32)) * time.Millisecond }},
		key{"maxOutputBytes", func(v value) { p.MaxOutputBytes = d.positive(v, maxExactNumber) }},
		key{"maxConcurrent", func(v value) { p.MaxConcurrent = int(d.positive(v, math.MaxInt16)) }},
		key{"maxAuditFiles", func(v value) { p.MaxAuditFiles = int(d.positive(v, math.MaxInt16)) }},
		key{"maxAuditBytes", func(v value) { p.MaxAuditBytes = d.positive(v, maxExactNumber) }},
	)
}

func (d *decoder) grantKeys(g *Grants) []key {
	checkNetwork := func(v value) {
		if g.Net == HostNetwork && len(g.AllowedHosts) > 0 {
			d.fail(v, `conflicts: "net": "host" reaches every host, so give it or "allowedHosts", not both`)
		}
	}
	return []key{
		{"readOnly", func(v value) { g.ReadOnly = d.list(v, d.sharedPath) }},
		{"writable", func(v value) { g.Writable = d.list(v, d.sharedPath) }},
		{"hidden", func(v value) { g.Hidden = d.list(v, d.existingPath) }},
		{"sockets", func(v value) { g.Sockets = d.list(v, d.sharedPath) }},
		{"env", func(v value) { g.Env = d.list(v, d.variable) }},
		{"net", func(v value) { g.Net = oneOf(d, v, NoNetwork, HostNetwork); checkNetwork(v) }},
		{"allowedHosts", func(v value) { g.AllowedHosts = d.list(v, d.host); checkNetwork(v) }},
		{"profile", func(v value) { g.Profile = oneOf(d, v, Strict, Standard, Permissive) }},
	}
}

func (d *decoder) commandKeys(c *Command) []key {
	return append(d.grantKeys(&c.Grants),
		key{"program", func(v value) { c.Program = d.program(v) }},
		key{"effect", func(v value) { c.Effect = oneOf(d, v, Read, Write) }},
		key{"permission", func(v value) { c.Permission = oneOf(d, v, Allow, Ask, Deny) }},
		key{"allowedArgs", func(v value) { c.AllowedArgs = d.list(v, d.text) }},
		key{"argsPatterns", func(v value) { c.ArgsPatterns = d.list(v, d.pattern) }},
		key{"cwdPattern", func(v value) { c.CwdPattern = d.glob(v) }},
		key{"mayRun", func(v value) {
			text, _ := jsonc.String(v.Value)
			switch {
			case text == "any":
				c.MayRunAny = true
			case v.Value.Value.Kind() == '[':
				c.MayRun = d.list(v, d.program)
			default:
				d.fail(v, `must be a list of programs, or "any"`)
			}
		}},
	)
}

func (d *decoder) commands(v value) {
	commands := map[string]Command{}
	for name, body := range d.members(v.Value, `"commands"`) {
		if _, isText := jsonc.String(body.Value); isText && strings.HasPrefix(body.key, "_") {
			continue
		}
		if _, repeated := commands[body.key]; repeated {
			d.fail(value{name, body.key}, "appears twice")
		}
		command := Command{Name: d.name(value{name, "commands"}), Effect: Read, Permission: Allow}
		d.object(body.Value, fmt.Sprintf("command %q", body.key), d.commandKeys(&command))
		command.Program = cmp.Or(command.Program, command.Name)
		if d.policy.Source == MacShell && command.AllowedArgs == nil && len(command.ArgsPatterns) == 0 {
			command.AllowedArgs = []string{}
		}
		commands[command.Name] = command
	}
	if len(commands) > 0 || d.policy.Source == File {
		d.policy.Commands = commands
	}
}
