package profiles

import (
	"cmp"
	"fmt"
	"maps"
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
	d, err := newDecoder(path, data, filepath.Dir(path), source == MacShell)
	if err != nil {
		return nil, err
	}
	policy, auditDir := macShellDefaults(path), macShellAuditDir()
	if source == File {
		policy, auditDir = &Policy{
			Source: File, Origin: path, ToolSets: []ToolSet{GuardTools, ScopedTools},
			ProgramDirectories: pathDirectories(os.Getenv("PATH")), Commands: defaultCommands(),
		}, hostpath.State()
	}
	d.policy = policy
	d.object(&d.document.Root, "a policy", d.policyKeys())
	policy.settlePeople()
	d.refuseSteeredPaths()
	if d.err != nil {
		return nil, d.err
	}
	policy.Warnings = append(policy.Warnings, d.warnings...)
	if err := policy.includeSetups(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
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

// includeSetups waits for the whole file, whose roots may come after a "with".
func (p *Policy) includeSetups() (err error) {
	include := func(g *Grant) {
		if err == nil && g.with != nil {
			g.from = p.origin()
			*g, err = Include(*g, p.base())
		}
	}
	include(&p.Grants)
	for _, s := range slices.Concat([]section{{commands: p.Commands}}, p.people.users, p.people.groups) {
		for _, name := range slices.Sorted(maps.Keys(s.commands)) {
			command := s.commands[name]
			include(&command.Grants)
			if command.Programs != nil || command.AnyProgram {
				command.MayRun, command.MayRunAny, command.Programs, command.AnyProgram = command.Programs, command.AnyProgram, nil, false
			}
			s.commands[name] = command
		}
	}
	return err
}

func (d *decoder) policyKeys() []key {
	p, texts := d.policy, listOf(aText)
	bytes, few := upTo(maxExactNumber), kind[int]{spelling{schema: upTo(math.MaxInt16)}, count.parse, nil}
	timeout := kind[time.Duration]{spelling{schema: upTo(math.MaxInt32), inMilliseconds: true}, duration.parse, nil}
	return append(d.fileKeys(&p.Grants),
		key{"allowedRoots", "The directories that commands work in. Neither / nor the home directory can be one.", texts, d.roots},
		key{"programDirectories", "Where commands are looked up. The default is the server's PATH.", texts, func(v value) { p.ProgramDirectories = d.list(v, d.path) }},
		key{"commands", "The allowed commands, by name.", mapOf("command"), func(v value) {
			if commands := d.commands(v); len(commands) > 0 || !d.tolerant {
				p.Commands = commands
			}
		}},
		key{"users", "What single users of a shared server get besides, by name. * is every user.", mapOf("user"), func(v value) { p.people.users = d.sections(v, "user", d.sectionKeys) }},
		key{"groups", "What each member of a group gets besides, by the group's name.", mapOf("group"), func(v value) { p.people.groups = d.sections(v, "group", d.groupKeys) }},
		key{"deniedCommands", "Commands that are refused even if listed.", texts, func(v value) { p.DeniedCommands = d.list(v, d.name) }},
		key{"enabledTools", "The only MCP tools to offer.", texts, func(v value) { p.EnabledTools = d.list(v, d.name) }},
		key{"auditLogDir", "The journal's directory.", aText, func(v value) { p.AuditLogDir = d.path(v) }},
		key{"maxOutputBytes", "The cap on each of stdout and stderr. Beside a profile it only tightens.", bytes, func(v value) { p.MaxOutputBytes = d.positive(v, bytes.Maximum) }},
		key{"maxAuditBytes", "The size of all the journal's files together.", bytes, func(v value) { p.MaxAuditBytes = d.positive(v, bytes.Maximum) }},
		keyOf(d, "timeoutMs", timeout, &p.Timeout, "The time that a call may take. Beside a profile it only tightens."),
		keyOf(d, "maxConcurrent", few, &p.MaxConcurrent, "How many calls run at once."),
		keyOf(d, "maxAuditFiles", few, &p.MaxAuditFiles, "How many files the journal keeps."),
	)
}

func (d *decoder) commandKeys(c *Command) []key {
	return append(d.grantKeys(&c.Grants),
		keyOf(d, "program", program, &c.Program, "A path, or a name in the program directories. The default is the command's name."),
		keyOf(d, "effect", choice(Read, Write), &c.Effect, "read sees the roots read-only, and write sees them writable. The default is read."),
		keyOf(d, "permission", choice(Allow, Ask, Deny), &c.Permission, "ask needs the user's consent for each call. The default is allow."),
		key{"allowedArgs", "The only flags allowed. An empty list allows no argument at all.", listOf(schema{Type: "string"}), func(v value) { c.AllowedArgs = d.list(v, d.text) }},
		key{"argsPatterns", "Unanchored RE2 expressions, one of which each argument must match.", listOf(aText), func(v value) { c.ArgsPatterns = d.list(v, d.pattern) }},
		key{"cwdPattern", "A glob that the real working directory must match.", aText, func(v value) { c.CwdPattern = d.glob(v) }},
	)
}

func (d *decoder) roots(v value) {
	roots := d.list(v, d.userRoot)
	d.policy.Roots = slices.DeleteFunc(slices.Clone(roots), hasUserMark)
	for _, root := range roots {
		if hasUserMark(root) {
			d.policy.people.roots = append(d.policy.people.roots, root)
		}
	}
}

func (d *decoder) commands(v value) map[string]Command {
	commands := map[string]Command{}
	for name, body := range d.members(v.Value, `"commands"`) {
		if isNote(body) {
			continue
		}
		if _, repeated := commands[body.key]; repeated {
			d.fail(value{name, body.key}, "appears twice")
		}
		command := Command{Name: d.name(value{name, "commands"}), Effect: Read, Permission: Allow}
		d.object(body.Value, fmt.Sprintf("command %q", body.key), d.commandKeys(&command))
		command.Program = cmp.Or(command.Program, command.Name)
		if d.tolerant && command.AllowedArgs == nil && len(command.ArgsPatterns) == 0 {
			command.AllowedArgs = []string{}
		}
		if first, _, hasSpace := strings.Cut(command.Name, " "); hasSpace && command.isNickname(first) {
			d.warnAt(name, "%q is a name for all of %s, and no rule for a subcommand of %s", command.Name, command.Program, first)
		}
		commands[command.Name] = command
	}
	return commands
}
