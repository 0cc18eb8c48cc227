// Package environ reads a list of NAME=VALUE in which, as for os/exec, the last
// entry of a name counts.
package environ

import (
	"slices"
	"strings"
)

// Lookup returns a variable's value, and whether it is set.
func Lookup(env []string, name string) (value string, set bool) {
	for _, entry := range slices.Backward(env) {
		if key, value, isPair := strings.Cut(entry, "="); isPair && key == name {
			return value, true
		}
	}
	return "", false
}

// Get is Lookup for a caller to whom unset is empty.
func Get(env []string, name string) string {
	value, _ := Lookup(env, name)
	return value
}

// Compact leaves only the entries that count, for programs, which take the first.
func Compact(env []string) []string {
	kept := make([]string, 0, len(env))
	seen := make(map[string]bool, len(env))
	for _, entry := range slices.Backward(env) {
		if name, _, _ := strings.Cut(entry, "="); !seen[name] {
			seen[name] = true
			kept = append(kept, entry)
		}
	}
	slices.Reverse(kept)
	return kept
}
