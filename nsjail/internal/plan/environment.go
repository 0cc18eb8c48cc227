package plan

import (
	"slices"
	"strings"
)

func indexOfVariable(env []string, name string) int {
	prefix := name + "="
	return slices.IndexFunc(env, func(entry string) bool { return strings.HasPrefix(entry, prefix) })
}

// Variable is getenv(3) for a list of NAME=VALUE.
func Variable(env []string, name string) (value string, set bool) {
	if i := indexOfVariable(env, name); i >= 0 {
		return env[i][len(name)+1:], true
	}
	return "", false
}

// SetVariable is setenv(3): a variable that exists keeps its place.
func SetVariable(env []string, name, value string) []string {
	i := indexOfVariable(env, name)
	if i < 0 {
		return append(env, name+"="+value)
	}
	env[i] = name + "=" + value
	return env
}
