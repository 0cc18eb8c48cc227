// Package profiles holds what an operator grants. A [Grant] is what one command
// may do, whether flags or a file spelled it, and [Resolve] turns it into a
// sandbox. A [Policy], which [Load] reads, has a Grant for each of its commands.
package profiles

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A Policy says which commands may run and what they may reach. Its paths are
// absolute. The zero Policy allows nothing. Its methods are safe for concurrent
// use while nobody changes it.
type Policy struct {
	Source Source
	// Origin names the source for people: the file's path, "command line",
	// "host environment" or "built-in defaults".
	Origin string
	// Warnings are settings that were read but have no effect.
	Warnings []string

	// ToolSets are those that a server offers unless told otherwise.
	ToolSets []ToolSet
	// EnabledTools, unless nil, are the only tools of those sets that it offers.
	EnabledTools []string

	// Roots are the directories that commands work in. [Load] resolves their
	// symlinks.
	Roots []string
	// ProgramDirectories are where commands are looked up. Nil means the
	// process's PATH.
	ProgramDirectories []string
	// Commands are the listed commands by name. Use [Policy.Command] to find one.
	Commands map[string]Command
	// CommandPatterns allow further commands, with the write effect and any
	// arguments. [Load] anchors them at both ends.
	CommandPatterns []*regexp.Regexp
	// DeniedCommands are refused even if listed.
	DeniedCommands []string

	// Grants apply to every command.
	Grants
	// Protected paths are never writable, nor is AuditLogDir. [Load] puts the
	// policy's own file here.
	Protected []string

	// Timeout and MaxOutputBytes (for each stream) go into [Policy.Limits].
	Timeout        time.Duration
	MaxOutputBytes int64
	// MaxTimeout, unless zero, is how far a call may raise its timeout. Only
	// mcp-shell-server's configuration has one; elsewhere calls only tighten.
	MaxTimeout time.Duration
	// MaxConcurrent bounds the calls that run at once. Zero leaves it to the
	// server.
	MaxConcurrent int

	// AuditLogDir holds the journal, in at most MaxAuditFiles files of
	// MaxAuditBytes in all. Zero leaves either bound to the journal.
	AuditLogDir   string
	MaxAuditFiles int
	MaxAuditBytes int64

	// beside is what flags add to every command's Grant.
	beside Grant
	people people
}

// A Source is a kind of configuration.
type Source string

// The sources.
const (
	// File is spawnguard's own policy file.
	File Source = "file"
	// Flags are --root, --allow and --allow-write.
	Flags Source = "flags"
	// ShellServer is mcp-shell-server's environment variables.
	ShellServer Source = "mcp-shell-server"
	// MacShell is mac-shell-mcp's file or environment variables.
	MacShell Source = "mac-shell-mcp"
	// Unconfigured means that no source was found. There are then no commands,
	// ProgramDirectories are the system's, and the root is the working directory
	// unless that is / or holds the home directory.
	Unconfigured Source = "none"
)

// A ToolSet is a group of MCP tools.
type ToolSet string

// The tool sets that a source can select.
const (
	GuardTools  ToolSet = "guard"
	ShellTools  ToolSet = "shell"
	ScopedTools ToolSet = "scoped"
)

// A Command is a program with the rules for running it.
type Command struct {
	// Name may go on with subcommands; see [Command.Words].
	Name string
	// Program is a path, or a name in the program directories. Empty means Name.
	Program    string
	Effect     Effect
	Permission Permission

	// AllowedArgs, unless nil, are the only flags allowed. Empty but not nil, it
	// allows no argument at all.
	AllowedArgs []string
	// ArgsPatterns, unless empty, are regular expressions for [CompilePattern],
	// one of which each argument must match.
	ArgsPatterns []string
	// CwdPattern, unless empty, is a glob that the working directory must match.
	CwdPattern string

	// MayRun, unless nil, is what the command's descendants may execute. Nil
	// means the command's preset, or else the allowed commands.
	MayRun []string
	// MayRunAny lets them execute anything that they can see.
	MayRunAny bool

	Grants
}

// An Effect chooses how the roots are mounted. The zero value is as Read.
type Effect string

// The effects.
const (
	Read  Effect = "read"
	Write Effect = "write"
)

// A Permission says whether a command needs consent. The zero value is as Allow.
type Permission string

// The permissions.
const (
	Allow Permission = "allow"
	Ask   Permission = "ask"
	Deny  Permission = "deny"
)

// Command returns the command that is listed under name or matched by a
// pattern, with no field left to a default. One in DeniedCommands is found with
// the permission Deny, listed or not.
func (p *Policy) Command(name string) (Command, bool) {
	command, found := p.Commands[name]
	if !found && slices.ContainsFunc(p.CommandPatterns, func(r *regexp.Regexp) bool { return r.MatchString(name) }) {
		command, found = Command{Effect: Write}, true
	}
	if command.Name = name; p.denies(command) {
		command.Permission, found = Deny, true
	}
	if !found {
		return Command{}, false
	}
	if command.Program == "" || command.Program == name {
		// A subcommand's program is that of the plain command, if that is listed.
		plain := command.Words()[0]
		command.Program = cmp.Or(p.Commands[plain].Program, plain)
	}
	if command.Effect == "" {
		command.Effect = Read
	}
	if command.Permission == "" {
		command.Permission = Allow
	}
	return command, true
}

// SystemProgram finds a utility where no command can have put one.
func SystemProgram(name string) (string, error) {
	return (&Policy{ProgramDirectories: []string{"/usr/bin", "/bin", "/run/current-system/sw/bin"}}).LookPath(Command{Program: name})
}

// CommandNames returns the sorted names of the listed commands that are not
// denied.
func (p *Policy) CommandNames() []string {
	names := make([]string, 0, len(p.Commands))
	for name, command := range p.Commands {
		if command.Name = name; command.Permission != Deny && !p.denies(command) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// ListsEnv reports whether the policy lists the variable for command without
// fixing its value, so that a call may set it.
func (p *Policy) ListsEnv(command Command, name string) bool {
	listed := false
	for _, entry := range p.Grant(command).Env {
		if entryName, _, fixed := strings.Cut(entry, "="); entryName == name {
			listed = !fixed
		}
	}
	return listed
}
