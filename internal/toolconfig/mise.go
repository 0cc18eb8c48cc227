package toolconfig

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// A Mise is the part of mise's configuration that chooses versions. The rest,
// such as [env], tasks and tokens, is where people keep secrets.
type Mise struct{ tables map[string]map[string]any }

var (
	miseToolOptions = []string{"version", "prefix", "ref", "path", "os", "exe", "bin", "bin_path", "virtualenv"}
	miseSettings    = []string{
		"idiomatic_version_file_enable_tools", "legacy_version_file", "legacy_version_file_disable_tools",
		"disable_tools", "enable_tools", "experimental", "trusted_config_paths",
	}
)

// MiseFiles returns patterns of the files that mise reads under a MISE_ENV, weakest
// first: in its own directory after config.toml, and in each around a project.
func MiseFiles(environments string) (global, local string) {
	const (
		globalForms = " config%.toml mise%.toml"
		plainForms  = " .config/mise/config%.toml .config/mise/mise%.toml .config/mise%.toml .mise/config%.toml mise/config%.toml .rtx%.toml mise%.toml .mise%.toml"
		namedForms  = " .config/mise/config%.toml .config/mise%.toml mise/config%.toml mise%.toml .mise/config%.toml .mise%.toml"
	)
	spell := func(forms, infix string) string {
		return strings.ReplaceAll(forms, "%", infix) + strings.ReplaceAll(forms, "%", infix+".local")
	}
	global = strings.TrimPrefix(spell(globalForms, ""), " config.toml")
	local = ".tool-versions" + spell(plainForms, "")
	for _, dir := range []string{" .config/mise/", " .mise/", " mise/"} {
		local = strings.Replace(local, dir, dir+"conf.d/*.toml"+dir, 1)
	}
	for name := range strings.FieldsSeq(strings.ReplaceAll(environments, ",", " ")) {
		global += spell(globalForms, "."+name)
		local += spell(namedForms, "."+name)
	}
	return global, local
}

// toolVersionsAsTOML lets a .tool-versions take its turn among the other files.
func toolVersionsAsTOML(text string) string {
	tools := map[string][]string{}
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(line); len(words) > 1 {
			// These are asdf's names.
			tools[cmp.Or(map[string]string{"nodejs": "node", "golang": "go"}[words[0]], words[0])] = words[1:]
		}
	}
	converted, _ := toml.Marshal(map[string]map[string][]string{"tools": tools})
	return string(converted)
}

// Add reads a file, whose choices win over those before it. It reports whether
// the file holds nothing else, not even a comment.
func (m *Mise) Add(path string) (whole bool) {
	text := read(path)
	if filepath.Base(path) == ".tool-versions" {
		text = toolVersionsAsTOML(text)
	}
	var file map[string]any
	if toml.Unmarshal([]byte(text), &file) != nil {
		return false
	}
	whole = text != "" && !strings.Contains(text, "#")

	keep := func(entries map[string]any, wanted func(string) bool) {
		before := len(entries)
		maps.DeleteFunc(entries, func(key string, value any) bool { return !wanted(key) || hasAddress(key) || hasAddress(value) })
		whole = whole && len(entries) == before
	}
	keep(file, func(name string) bool {
		return slices.Contains([]string{"tools", "alias", "tool_alias", "settings"}, name)
	})
	for name, table := range file {
		entries, isTable := table.(map[string]any)
		whole = whole && isTable
		keep(entries, func(key string) bool { return name != "settings" || slices.Contains(miseSettings, key) })
		for _, value := range entries {
			for _, options := range tablesIn(value) {
				if name == "tools" {
					keep(options, func(key string) bool { return slices.Contains(miseToolOptions, key) })
				}
			}
		}
		if m.tables == nil {
			m.tables = map[string]map[string]any{}
		}
		if m.tables[name] == nil {
			m.tables[name] = map[string]any{}
		}
		maps.Copy(m.tables[name], entries)
	}
	return whole
}

// tablesIn returns the options of a tool that has one version or a list of them.
func tablesIn(value any) (tables []map[string]any) {
	switch value := value.(type) {
	case map[string]any:
		tables = append(tables, value)
	case []any:
		for _, element := range value {
			tables = append(tables, tablesIn(element)...)
		}
	}
	return tables
}

// hasAddress finds a URL with room for a credential, or options in a tool's name.
func hasAddress(value any) bool {
	switch value := value.(type) {
	case string:
		return strings.Contains(value, "://") && strings.ContainsAny(value, "@?") || strings.Contains(value, "=")
	case []any:
		return slices.ContainsFunc(value, hasAddress)
	}
	return false
}

func (m *Mise) String() string {
	text, _ := toml.Marshal(m.tables) // it came from TOML
	return string(text)
}

// HasPassword reports whether a git configuration has an address with a user in it.
func HasPassword(path string) bool {
	for a := range assignments(read(path)) {
		if strings.HasPrefix(a.value, "http") && strings.Contains(a.value, "@") {
			return true
		}
	}
	return false
}
