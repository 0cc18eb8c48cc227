package mcp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/profiles"
)

// The descriptions of arguments that several tools have.
const (
	aboutArgs   = "The arguments, passed exactly as given: no shell, globbing or ~."
	aboutCwd    = "The working directory, inside the roots. Default: the first root."
	aboutEnv    = "Variables to set: HOME, LANG, LC_ALL, NODE_ENV, PATH, TZ, USER and those that the policy lists."
	aboutStdin  = "Text for the standard input."
	aboutDryRun = "Run, but change no file, and return a diff of what would have changed."
)

// describeCommands tells a model what it may run.
func (s *Server) describeCommands(readOnly bool) string {
	var entries []string
	for _, name := range s.policy.CommandNames() {
		if command, _ := s.policy.Command(name); !readOnly || command.Effect == profiles.Read {
			entries = append(entries, s.describeCommand(command))
		}
	}
	for _, pattern := range s.policy.CommandPatterns {
		if !readOnly {
			entries = append(entries, "names matching "+pattern.String())
		}
	}
	if len(entries) == 0 {
		return "Allowed commands: none; to allow one, the operator must " + s.policy.HowToAllow() + "."
	}
	return "Allowed commands: " + strings.Join(entries, ", ") + "."
}

func (s *Server) describeCommand(command profiles.Command) string {
	var notes []string
	if !s.policy.Habits().OnlyWrites {
		notes = append(notes, map[profiles.Effect]string{profiles.Read: "read-only", profiles.Write: "may write"}[command.Effect])
	}
	if command.Permission == profiles.Ask {
		notes = append(notes, "asks the user first")
	}
	if len(command.AllowedArgs) > 0 {
		notes = append(notes, "flags "+strings.Join(command.AllowedArgs, " "))
	} else if command.AllowedArgs != nil {
		notes = append(notes, "no arguments")
	}
	if len(command.ArgsPatterns) > 0 {
		notes = append(notes, "each argument must match one of "+strings.Join(command.ArgsPatterns, " "))
	}
	if command.CwdPattern != "" {
		notes = append(notes, "only in "+command.CwdPattern)
	}
	if network := describeNetwork(command.Grants); network != "" {
		notes = append(notes, network)
	}
	if len(notes) == 0 {
		return command.Name
	}
	return fmt.Sprintf("%s (%s)", command.Name, strings.Join(notes, "; "))
}

func describeNetwork(grants profiles.Grant) string {
	switch {
	case grants.Net == profiles.HostNetwork:
		return "the network is open"
	case len(grants.AllowedHosts) > 0:
		return "the network reaches only " + strings.Join(grants.AllowedHosts, " ")
	}
	return ""
}

// describeSandbox tells a model what commands can see and reach.
func (s *Server) describeSandbox() string {
	roots := "There are no roots, so commands see none of the user's files; the operator must choose a directory and " + s.policy.HowToAddRoot() + "."
	common := s.policy.Grant(profiles.Command{})
	if paths := slices.Concat(s.policy.Roots, common.ReadOnly, common.Writable); len(paths) > 0 {
		roots = "Commands run in a sandbox that shows, of the user's files, only " + strings.Join(paths, ", ") + "."
	}
	if network := describeNetwork(common); network != "" {
		return roots + " For them " + network + "."
	}
	return roots + " They have no network unless stated."
}
