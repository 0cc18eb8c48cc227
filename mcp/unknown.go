package mcp

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/printable"
)

// safetyArguments, in their folded form, hold a command back or say what it acts on.
// To run it without one would be to do what the caller did not ask.
var safetyArguments = []string{
	"dry", "dryrun", "noop", "check", "preview", "simulate", "whatif", "readonly", "confirm", "blockonreplay", "sandbox", "sandboxprofile", "profile", "net", "network",
	"timeout", "timeoutms", "timeoutseconds", "fdbudget", "maxoutputbytes", "limits",
	"cwd", "dir", "directory", "workdir", "workingdirectory", "cwdpattern", "args", "arguments", "argv", "argspatterns", "stdin", "env",
}

// checkUnknown judges a name that s lacks. It returns nil for one that can be ignored.
func (s *schema) checkUnknown(name string, value any) error {
	folded, known := fold(name), slices.Sorted(maps.Keys(s.Properties))
	// A slip in case comes first: encoding/json would take it for the known name.
	for _, isLike := range []func(a, b string) bool{strings.EqualFold, isNear} {
		if i := slices.IndexFunc(known, func(known string) bool { return isLike(fold(known), folded) }); i >= 0 {
			return fmt.Errorf(" must be spelled %s", known[i])
		}
	}
	if value != nil && slices.ContainsFunc(safetyArguments, func(safety string) bool { return isNear(safety, folded) || strings.Contains(folded, "dryrun") }) {
		return fmt.Errorf(" is not an argument of this tool, and is unsafe to ignore, so nothing was done; it takes: %s", strings.Join(known, ", "))
	}
	return nil
}

func fold(name string) string {
	return strings.ToLower(strings.NewReplacer("_", "", "-", "", " ", "").Replace(printable.Clip(name)))
}

// isNear allows one slip of the hand, or two in a long name. In a short one, any
// change makes another word.
func isNear(known, given string) bool {
	switch {
	case len(known) < 4:
		return known == given
	case len(known) < 9:
		return withinEdits(known, given, 1)
	}
	return withinEdits(known, given, 2)
}

// withinEdits counts a letter that is added, dropped, changed or swapped with the next.
func withinEdits(a, b string, edits int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || edits == 0 {
		return len(a)+len(b) <= edits
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return withinEdits(a[1:], b, edits-1) || withinEdits(a, b[1:], edits-1) || withinEdits(a[1:], b[1:], edits-1) || swapped && withinEdits(a[2:], b[2:], edits-1)
}
