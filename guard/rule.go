package guard

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/profiles"
)

// conditions are what a policy's command or a registration asks of a call.
type conditions struct {
	// origin names them in refusals.
	origin     string
	flags      []string // nil allows any
	patterns   []*regexp.Regexp
	cwdPattern string
}

func newConditions(origin string, flags, patterns []string, cwdPattern string) (conditions, error) {
	c := conditions{origin: origin, flags: flags, cwdPattern: cwdPattern}
	for _, pattern := range patterns {
		compiled, err := profiles.CompilePattern(pattern)
		if err != nil {
			return c, refuse(BadPattern, pattern, "argsPatterns of %s: %s", origin, printable.Clip(err.Error()))
		}
		c.patterns = append(c.patterns, compiled)
	}
	if err := checkGlob(cwdPattern); err != nil {
		return c, refuse(BadPattern, cwdPattern, "cwdPattern of %s: `%s` %v", origin, printable.Clip(cwdPattern), err)
	}
	return c, nil
}

func checkGlob(pattern string) error {
	// Matching backtracks, and tries every combination of alternatives.
	const mostWildcards, mostAlternatives = 8, 16
	switch {
	case !doublestar.ValidatePattern(pattern):
		return fmt.Errorf("is not a valid glob")
	case strings.Count(strings.ReplaceAll(pattern, "**", "*"), "*") > mostWildcards || strings.Count(pattern, ",") > mostAlternatives:
		return fmt.Errorf("has more than %d wildcards or %d alternatives", mostWildcards, mostAlternatives)
	}
	return nil
}

func (c *conditions) restrictsArgs() bool { return c.flags != nil || len(c.patterns) > 0 }

func (c *conditions) checkArgs(program string, args []string) error {
	for _, arg := range args {
		switch {
		case c.flags != nil && len(c.flags) == 0:
			return refuse(BadArgument, arg, "argument %q is refused: %s takes no arguments; list some in its allowedArgs", printable.Clip(arg), c.origin)
		case c.flags != nil:
			if flag := unlistedFlag(program, arg, c.flags); flag != "" {
				return refuse(BadArgument, arg, "argument %q is refused: %s is not listed for %s, which allows %s; add it to its allowedArgs",
					printable.Clip(arg), printable.Clip(flag), c.origin, strings.Join(c.flags, " "))
			}
		}
		if len(c.patterns) > 0 && !slices.ContainsFunc(c.patterns, func(p *regexp.Regexp) bool { return p.MatchString(arg) }) {
			return refuse(BadArgument, arg, "argument %q is refused: it matches none of the argsPatterns of %s: %s", printable.Clip(arg), c.origin, printable.Clip(fmt.Sprint(c.patterns)))
		}
	}
	return nil
}

// unlistedFlag returns the flag in arg that allowed does not cover, or "".
func unlistedFlag(program, arg string, allowed []string) string {
	if len(arg) < 2 || arg[0] != '-' || slices.Contains(allowed, arg) {
		return ""
	}
	if arg[1] == '-' {
		return arg
	}
	if takesNumber(program, arg[:2]) && slices.Contains(allowed, arg[:2]) && strings.Trim(arg[2:], "0123456789") == "" {
		return ""
	}
	for _, letter := range arg[1:] {
		if flag := "-" + string(letter); !slices.Contains(allowed, flag) {
			return flag
		}
	}
	return ""
}

func takesNumber(program, flag string) bool {
	switch program {
	case "head", "tail":
		return flag == "-n" || flag == "-c"
	case "grep":
		return flag == "-A" || flag == "-B" || flag == "-C"
	}
	return false
}

func (c *conditions) checkDir(dir string) error {
	if c.cwdPattern == "" || doublestar.MatchUnvalidated(c.cwdPattern, dir) {
		return nil
	}
	return refuse(BadDirectory, dir, "the working directory %q does not match the cwdPattern of %s: %s", dir, c.origin, printable.Clip(c.cwdPattern))
}

// A rule allows one program.
type rule struct {
	command profiles.Command
	// executable is how a call must spell the program.
	executable string
	conditions conditions
	// family, unless nil, has the program's rules by subcommand, one of which decides.
	family *branch
	registration
}

// A registration is what a [Registration] adds to the policy's rule. It may be zero.
type registration struct {
	narrowing conditions
	// profile tightens the command's.
	profile string
}

func newRule(command profiles.Command) (*rule, error) {
	c, err := newConditions(printable.Clip(command.Name), command.AllowedArgs, command.ArgsPatterns, command.CwdPattern)
	return &rule{command: command, executable: command.Name, conditions: c}, err
}

// policyRule finds the policy's command called name.
func (e *engine) policyRule(name string) (*rule, error) {
	if listed, found := e.listed[name]; found {
		return listed, nil
	}
	command, found := e.policy.Command(name)
	switch {
	case found && command.Permission == profiles.Deny:
		return nil, e.refuseDenied(name)
	case found && !e.patternMeansPath(name):
		return nil, refuse(NotAllowed, name, "Command not allowed: %s. A pattern allows a path only if the path has no .., and the pattern has a / or takes any directory; to allow it, %s", printable.Clip(name), e.policy.HowToAllow())
	case found:
		return newRule(command)
	case len(e.listed) == 0 && len(e.policy.CommandPatterns) == 0:
		return nil, refuse(NotAllowed, name, "Command not allowed: %s. No commands are allowed; %s", printable.Clip(name), e.policy.HowToAllow())
	}
	allowed := e.policy.CommandNames()
	for _, pattern := range e.policy.CommandPatterns {
		allowed = append(allowed, "names matching "+pattern.String())
	}
	return nil, e.refuseUnlisted(name, allowed)
}

func (e *engine) refuseDenied(name string) *Refusal {
	return refuse(NotAllowed, name, "Command not allowed: %s. It is denied by deniedCommands or its permission in %s", printable.Clip(name), e.policy.Origin)
}

func (e *engine) refuseUnlisted(name string, allowed []string) *Refusal {
	return refuse(NotAllowed, name, "Command not allowed: %s. Allowed commands: %s. To allow it, %s", printable.Clip(name), someOf(allowed), e.policy.HowToAllow())
}

// someOf lists as many names as a message has room for.
func someOf(names []string) string {
	const most = 100
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// patternMeansPath keeps a wildcard from leading to any program at all, as ls.*
// would by ls/../../bin/rm, and /usr/bin/.* by /usr/bin/../../home/tool.
func (e *engine) patternMeansPath(name string) bool {
	if !strings.Contains(name, "/") {
		return true
	}
	return !slices.Contains(strings.Split(name, "/"), "..") && slices.ContainsFunc(e.policy.CommandPatterns, func(p *regexp.Regexp) bool {
		return p.MatchString(name) && (strings.Contains(p.String(), "/") || p.MatchString("/"+name))
	})
}

// namedRule finds a registration, or else a command of the policy.
func (g *Guard) namedRule(name string) (*rule, error) {
	if registered, err := g.registeredRule(name); registered != nil || err != nil {
		return registered, err
	}
	if _, found := g.policy.Command(name); found || g.listed[name] != nil {
		return g.policyRule(name)
	}
	if names := g.policy.CommandNames(); len(names) > 0 {
		return nil, refuse(NotAllowed, name, "tool %q is not registered; register it, or use one of the policy's commands as the name: %s", printable.Clip(name), someOf(names))
	}
	return nil, refuse(NotAllowed, name, "tool %q is not registered; register it first", printable.Clip(name))
}

func (g *Guard) ruleFor(command *Command) (*rule, error) {
	if command.Rule == "" {
		return g.policyRule(command.Program)
	}
	r, err := g.namedRule(command.Rule)
	if err != nil || command.Program == r.executable {
		return r, err
	}
	// A policy's command may also be spelled as the path of its program.
	if r.profile == "" && g.isProgramOf(r.command, command.Program) {
		return r, nil
	}
	return nil, refuse(NotAllowed, command.Program, "tool %q runs %s, not %q; register another tool for it", printable.Clip(command.Rule), r.executable, printable.Clip(command.Program))
}
