package denials

import (
	"os"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/denial"
)

// variable notices a complaint about one that the caller has and did not pass on.
func (f *Facts) variable(m message) *Denial {
	if !m.says("not set", "unset", "unbound", "keyerror", "not defined", "undefined", "required", "missing", "must be set", "variable") {
		return nil
	}
	for name := range strings.FieldsFuncSeq(m.text, func(r rune) bool { return !isWordRune(r) }) {
		passed := slices.ContainsFunc(f.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
		if len(name) > 3 && name == strings.ToUpper(name) && !passed && os.Getenv(name) != "" {
			return &Denial{Read, "$" + name, "set outside, but not passed to the sandbox", want(denial.Variable, name)}
		}
	}
	return nil
}
