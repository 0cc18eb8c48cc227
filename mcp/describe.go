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
func (b *toolbox) describeCommands(readOnly bool) string {
	var entries, names []string
	for _, name := range b.policy.CommandNames() {
		if command, _ := b.policy.Command(name); !readOnly || command.Effect == profiles.Read {
			entries, names = append(entries, b.describeCommand(command)), append(names, name)
		}
	}
	for _, pattern := range b.policy.CommandPatterns {
		if !readOnly {
			entries, names = append(entries, "names matching "+pattern.String()), append(names, "names matching "+pattern.String())
		}
	}
	if len(entries) == 0 {
		return "Allowed commands: none; to allow one, the operator must " + b.policy.HowToAllow() + "."
	}
	if detailed := strings.Join(entries, ", "); len(detailed) <= b.room {
		return "Allowed commands: " + detailed + "."
	}
	return "Allowed commands: " + b.someOf(names) + ". A refusal gives a command's rules."
}

// someOf lists as many items as there is room for.
func (b *toolbox) someOf(items []string) string {
	room := b.room
	for i, item := range items {
		if room -= len(item) + len(", "); room < 0 {
			return strings.Join(append(items[:i:i], fmt.Sprintf("%d more", len(items)-i)), ", ")
		}
	}
	return strings.Join(items, ", ")
}

func (b *toolbox) describeCommand(command profiles.Command) string {
	var notes []string
	if !b.policy.Habits().OnlyWrites {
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
	if network := b.describeNetwork(command.Grants); network != "" {
		notes = append(notes, network)
	}
	if len(notes) == 0 {
		return command.Name
	}
	return fmt.Sprintf("%s (%s)", command.Name, strings.Join(notes, "; "))
}

func (b *toolbox) describeNetwork(grants profiles.Grant) string {
	hosts := slices.Clone(grants.AllowedHosts)
	for _, credential := range grants.Credentials {
		_, host, _ := strings.Cut(credential, "=")
		hosts = append(hosts, host)
	}
	switch {
	case grants.Net == profiles.HostNetwork:
		return "the network is open"
	case len(hosts) > 0:
		return "the network reaches only " + strings.ReplaceAll(b.someOf(hosts), ",", "")
	}
	return ""
}

// describeSandbox tells a model what commands can see and reach.
func (b *toolbox) describeSandbox() string {
	roots := "There are no roots, so commands see none of the user's files; the operator must choose a directory and " + b.policy.HowToAddRoot() + "."
	if paths := slices.Concat(b.policy.Roots, b.common.ReadOnly, b.common.Writable); len(paths) > 0 {
		roots = "Commands run in a sandbox that shows, of the user's files, only " + b.someOf(paths) + "."
	}
	if network := b.describeNetwork(b.common); network != "" {
		return roots + " For them " + network + "."
	}
	return roots + " They have no network unless stated."
}
