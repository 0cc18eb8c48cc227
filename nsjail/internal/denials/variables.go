package denials

import (
	"cmp"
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
		if d := f.withheld(name); d != nil && len(name) > 3 && name == strings.ToUpper(name) {
			return d
		}
	}
	return nil
}

func (f *Facts) withheld(name string) *Denial {
	if os.Getenv(name) == "" || slices.ContainsFunc(f.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }) {
		return nil
	}
	return &Denial{Read, "$" + name, "set outside, but not passed to the sandbox", want(denial.Variable, name)}
}

// agent is for ssh, which names neither the variable nor the socket that it lacks.
func (f *Facts) agent(m message) *Denial {
	const name = "SSH_AUTH_SOCK"
	if os.Getenv(name) == "" || !m.says("authentication agent", "connecting to agent", "permission denied (publickey") {
		return nil
	}
	return cmp.Or(f.withheld(name), f.access(f.locate(os.Getenv(name)), complaint{missing: true}))
}
