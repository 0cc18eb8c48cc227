package toolconfig

import (
	"maps"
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

// Add reads a file, whose choices win over those before it. It reports whether
// the file holds nothing else, not even a comment.
func (m *Mise) Add(path string) (whole bool) {
	text := read(path)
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
