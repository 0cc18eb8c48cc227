// Package wrap rewrites an MCP client's configuration so that its stdio servers
// start inside "spawnguard run".
package wrap

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/spawnguard/spawnguard/internal/jsonc"
	"github.com/spawnguard/spawnguard/profiles"
)

// Options say what to wrap and what to grant. Paths are absolute.
type Options struct {
	// Launcher is the spawnguard program.
	Launcher string
	// Servers, unless empty, are the only ones to wrap.
	Servers []string
	// Grant is what each gets beside its own code and variables.
	Grant profiles.Grant
}

// An Outcome is what became of one server.
type Outcome struct {
	Name string
	// State is "wrapped", "already wrapped", or why the server was left alone.
	State string
	// Flags are those of "spawnguard run" that it starts under.
	Flags []string
	Notes []string
}

// A server is an entry of the configuration.
type server struct {
	name    string
	command string
	args    []string
	env     map[string]string
	cwd     string
	// base is where relative paths start if there is no cwd.
	base string
}

// Config returns data, the configuration at path, with its servers wrapped and
// every other byte as it was.
func Config(path string, data []byte, options Options) ([]byte, []Outcome, error) {
	document, err := jsonc.Parse(path, data)
	if err != nil {
		return nil, nil, err
	}
	lists := serverLists(&document.Root, filepath.Dir(path))
	if len(lists) == 0 {
		return nil, nil, fmt.Errorf(`%s has no "mcpServers" or "servers" object`, path)
	}
	var outcomes []Outcome
	for _, list := range lists {
		object, ok := list.value.Value.(*hujson.Object)
		if !ok {
			return nil, nil, document.Errorf(list.value, "the servers must be an object, by name")
		}
		for i := range object.Members {
			entry := &object.Members[i]
			s := server{base: list.base}
			s.name, _ = jsonc.String(&entry.Name)
			if len(options.Servers) > 0 && !slices.Contains(options.Servers, s.name) {
				continue
			}
			if err := s.read(document, &entry.Value); err != nil {
				return nil, nil, err
			}
			outcome := s.plan(path, options)
			if member(&entry.Value, "envFile") != nil && outcome.State == wrapped {
				outcome.Notes = append(outcome.Notes, `add --env NAME to its args for each variable in its "envFile"`)
			}
			if outcome.State == wrapped {
				rewrite(&entry.Value, options.Launcher, slices.Concat([]string{"run"}, outcome.Flags, []string{"--", s.command}))
			}
			outcomes = append(outcomes, outcome)
		}
	}
	for _, name := range options.Servers {
		if !slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Name == name }) {
			return nil, nil, fmt.Errorf("%s has no server called %q", path, name)
		}
	}
	return document.Bytes(), outcomes, nil
}

type serverList struct {
	value *hujson.Value
	base  string
}

// serverLists knows the usual file, VS Code's two, and the one that keeps a list
// for each project.
func serverLists(root *hujson.Value, dir string) (lists []serverList) {
	if name := filepath.Base(dir); name == ".vscode" || name == ".cursor" {
		dir = filepath.Dir(dir)
	}
	lists = []serverList{{member(root, "mcpServers"), dir}, {member(root, "servers"), dir}, {member(member(root, "mcp"), "servers"), dir}}
	projects := members(member(root, "projects"))
	for i := range projects {
		project, _ := jsonc.String(&projects[i].Name)
		lists = append(lists, serverList{member(&projects[i].Value, "mcpServers"), project})
	}
	return slices.DeleteFunc(lists, func(list serverList) bool { return list.value == nil })
}

func members(value *hujson.Value) []hujson.ObjectMember {
	if value != nil {
		if object, ok := value.Value.(*hujson.Object); ok {
			return object.Members
		}
	}
	return nil
}

// member returns an object's value for key, or nil if that is absent or null. Of
// two, clients take the last.
func member(value *hujson.Value, key string) *hujson.Value {
	all := members(value)
	for i := range slices.Backward(all) {
		if name, _ := jsonc.String(&all[i].Name); name == key {
			if all[i].Value.Value.Kind() == 'n' {
				return nil
			}
			return &all[i].Value
		}
	}
	return nil
}

func (s *server) read(document *jsonc.Document, entry *hujson.Value) error {
	var ok bool
	if value := member(entry, "command"); value != nil {
		if s.command, ok = jsonc.String(value); !ok {
			return document.Errorf(value, `"command" of %q must be a string`, s.name)
		}
	}
	if value := member(entry, "args"); value != nil {
		if s.args, ok = jsonc.Strings(value); !ok {
			return document.Errorf(value, `"args" of %q must be a list of strings`, s.name)
		}
	}
	if value := member(entry, "cwd"); value != nil {
		if s.cwd, ok = jsonc.String(value); !ok {
			return document.Errorf(value, `"cwd" of %q must be a string`, s.name)
		}
	}
	env := member(entry, "env")
	if env != nil && env.Value.Kind() != '{' {
		return document.Errorf(env, `"env" of %q must be an object`, s.name)
	}
	s.env = map[string]string{}
	for _, variable := range members(env) {
		name, _ := jsonc.String(&variable.Name)
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return document.Errorf(&variable.Name, `"env" of %q has %q, which is no variable's name`, s.name, name)
		}
		s.env[name], _ = jsonc.String(&variable.Value)
	}
	return nil
}

// rewrite sets the entry's command, and puts words before its args in the layout
// that they have.
func rewrite(entry *hujson.Value, launcher string, words []string) {
	member(entry, "command").Value = hujson.String(launcher)
	args := argsOf(entry.Value.(*hujson.Object))
	first, gap := hujson.Extra(nil), hujson.Extra(" ")
	if len(args.Elements) > 0 {
		before := &args.Elements[0].BeforeExtra
		if indent := lastIndent(*before); indent != nil {
			first, gap = indent, indent
		} else if len(*before) == 0 {
			*before = gap
		}
	}
	added := make([]hujson.Value, len(words))
	for i, word := range words {
		added[i] = hujson.Value{BeforeExtra: gap, Value: hujson.String(word)}
	}
	added[0].BeforeExtra = first
	args.Elements = slices.Concat(added, args.Elements)
}

// argsOf returns the entry's list of arguments, adding one after its command if
// there is none.
func argsOf(entry *hujson.Object) *hujson.Array {
	command := 0
	for i := range slices.Backward(entry.Members) {
		switch name, _ := jsonc.String(&entry.Members[i].Name); name {
		case "args":
			value := &entry.Members[i].Value
			if value.Value.Kind() == 'n' {
				value.Value = &hujson.Array{}
			}
			return value.Value.(*hujson.Array)
		case "command":
			command = i
		}
	}
	args := &hujson.Array{}
	added := hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: hujson.Extra(" "), Value: hujson.String("args")},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: args},
	}
	if indent := lastIndent(entry.Members[command].Name.BeforeExtra); indent != nil {
		added.Name.BeforeExtra = indent
	}
	// On the last member, this is what keeps a trailing comma.
	added.Value.AfterExtra, entry.Members[command].Value.AfterExtra = entry.Members[command].Value.AfterExtra, nil
	entry.Members = slices.Insert(entry.Members, command+1, added)
	return args
}

// lastIndent returns the line break and indentation that extra ends with, or nil.
func lastIndent(extra hujson.Extra) hujson.Extra {
	line := bytes.TrimRight(extra, " \t")
	for _, lineBreak := range []string{"\r\n", "\n"} {
		if bytes.HasSuffix(line, []byte(lineBreak)) {
			return extra[len(line)-len(lineBreak):]
		}
	}
	return nil
}
