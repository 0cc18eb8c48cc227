package profiles

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// Words returns the command's name as a call spells it: "git" and "log" for a rule
// by subcommand, and otherwise the one name, which may be a path with spaces.
func (c Command) Words() []string {
	first, rest, hasSpace := strings.Cut(c.Name, " ")
	isPath := hasSpace && strings.Contains(first, "/") && (strings.ContainsAny(rest, "/.") || hostpath.IsProgram(c.Name))
	if !hasSpace || isPath || c.isNickname(first) {
		return []string{c.Name}
	}
	return strings.Fields(c.Name)
}

// isNickname is for such as "list files": {"program": "ls"}, whose words are no arguments.
func (c Command) isNickname(first string) bool {
	return c.Program != "" && c.Program != c.Name && !strings.HasPrefix(filepath.Base(c.Program), filepath.Base(first))
}

// denies reports whether DeniedCommands has the command, or what it is a subcommand of.
func (p *Policy) denies(command Command) bool {
	return slices.ContainsFunc(p.DeniedCommands, func(denied string) bool {
		return denied == command.Name || strings.HasPrefix(command.Name, denied+" ") && len(command.Words()) > 1
	})
}

// withheld returns the programs, by name, that have a subcommand which is denied,
// asked about or not listed. Nothing would judge the arguments that a descendant gave them.
func (p *Policy) withheld() map[string]bool {
	names := map[string]bool{}
	for name, command := range p.Commands {
		if command.Name = name; command.Permission == Ask || command.Permission == Deny {
			names[command.Words()[0]] = true
		}
	}
	for name, command := range p.Commands {
		if command.Name = name; len(command.Words()) > 1 {
			if _, hasPlainRule := p.Command(command.Words()[0]); !hasPlainRule {
				names[command.Words()[0]] = true
			}
		}
	}
	for _, name := range p.DeniedCommands {
		names[Command{Name: name}.Words()[0]] = true
	}
	return names
}
