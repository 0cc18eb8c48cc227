package wrap

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// A server is an entry of the configuration.
type server struct {
	name    string
	command string
	args    []string
	env     map[string]string
	cwd     string
	// base is where relative paths start if there is no cwd.
	base string
	// unreachable says why an entry that starts a program cannot be wrapped.
	unreachable string

	dialect
	entry *node
	// commandNode is nil where the command is the first element of argsNode.
	commandNode, argsNode *node
}

// A dialect is how a client's entries differ from the usual.
type dialect struct {
	// commandList is opencode's "command": [PROGRAM, ARG, ...].
	commandList bool
	// commandTable is Zed's older "command": {"path": PROGRAM, "args": ..., "env": ...}.
	commandTable bool
	needsArgs    bool
}

// servers finds the entries of every client that wrap knows, and reads none yet.
func (d *document) servers() (servers []*server, err error) {
	dir := filepath.Dir(d.path)
	if slices.Contains([]string{".vscode", ".cursor", ".codex", ".gemini", ".zed", ".opencode"}, filepath.Base(dir)) {
		dir = filepath.Dir(dir)
	}
	found := false
	add := func(entries *node, base string, dialect dialect) {
		if found = found || entries != nil; entries != nil && entries.kind != table {
			err = d.errorAt(entries.start, "the servers must be an object, by name")
		}
		for _, entry := range entries.members() {
			servers = append(servers, &server{name: entry.name, base: base, dialect: dialect, entry: entry})
		}
	}
	for _, key := range []string{"mcpServers", "servers", "mcp_servers"} {
		add(d.root.member(key), dir, dialect{})
	}
	add(d.root.member("context_servers"), dir, dialect{commandTable: true, needsArgs: true})
	// Under "mcp", opencode has servers, VS Code a list of them, and Gemini CLI settings.
	for _, member := range d.root.member("mcp").members() {
		s := &server{name: member.name, base: dir, dialect: dialect{commandList: true}, entry: member}
		switch {
		case member.name == "servers" && member.kind != null && !member.member("type").is(text):
			add(member, dir, s.dialect)
		case member.name == "serverCommand" && member.kind == text:
			s.unreachable = `it is one line of shell; move it to "mcpServers"`
			fallthrough
		case member.kind == table:
			servers, found = append(servers, s), true
		}
	}
	for _, project := range d.root.member("projects").members() {
		add(project.member("mcpServers"), project.name, dialect{})
	}
	switch {
	case found:
		return servers, err
	case d.toml:
		return nil, fmt.Errorf("%s has no [mcp_servers] table", d.path)
	}
	return nil, fmt.Errorf(`%s has no "mcpServers" or "servers" object, nor servers under "context_servers" or "mcp"`, d.path)
}

func (s *server) read(d *document) error {
	wrong := func(value *node, what string) error {
		return d.errorAt(value.start, "%q of %q must be %s", value.name, s.name, what)
	}
	entry, command := s.entry, s.entry.member("command")
	if s.commandTable && command.is(table) {
		entry, command = command, command.member("path")
	}
	var ok bool
	switch {
	case command == nil:
		if s.commandTable && entry.is(table) && entry.member("url") == nil {
			s.unreachable = "an extension starts it, with a command that is not in this file"
		}
	case s.commandList && command.kind == list:
		words, ok := command.texts()
		if !ok || len(words) == 0 {
			return wrong(command, "a list of strings that begins with the program")
		}
		s.argsNode, s.command, s.args = command, words[0], words[1:]
	case command.kind != text:
		return wrong(command, "a string")
	default:
		s.commandNode, s.command, s.argsNode = command, command.text, entry.byName["args"]
		if args := entry.member("args"); args != nil {
			if s.args, ok = args.texts(); !ok {
				return wrong(args, "a list of strings")
			}
		}
	}
	if cwd := entry.member("cwd"); cwd.is(text) {
		s.cwd = cwd.text
	} else if cwd != nil {
		return wrong(cwd, "a string")
	}
	return s.readEnv(d, entry)
}

func (s *server) readEnv(d *document, entry *node) (err error) {
	s.env = map[string]string{}
	set := func(from *node, at int, name, value string) {
		if s.env[name] = value; name == "" || strings.ContainsAny(name, "=\x00") {
			err = d.errorAt(at, "%q of %q has %q, which is no variable's name", from.name, s.name, name)
		}
	}
	// Codex passes these on from its own environment.
	if names := entry.member("env_vars"); names.is(list) {
		for _, name := range names.children {
			if inner := name.member("name"); inner != nil {
				name = inner
			}
			set(names, names.start, name.text, "")
		}
	} else if names != nil {
		return d.errorAt(names.start, `"env_vars" of %q must be a list`, s.name)
	}
	for _, env := range []*node{entry.member("env"), entry.member("environment")} {
		if env != nil && env.kind != table && (env.name == "env" || s.commandList) {
			return d.errorAt(env.start, "%q of %q must be an object", env.name, s.name)
		}
		for _, variable := range env.members() {
			set(env, variable.keyStart, variable.name, variable.text)
		}
	}
	return err
}
