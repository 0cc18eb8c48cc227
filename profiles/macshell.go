package profiles

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

func macShellFile() string     { return under(hostpath.Home(), ".mac-shell-mcp/config.json") }
func macShellAuditDir() string { return under(hostpath.Home(), ".mac-shell-mcp/audit") }

// macShellDefaults returns what mac-shell-mcp assumes where nothing is said.
func macShellDefaults(origin string) *Policy {
	return &Policy{
		Source: MacShell, Origin: origin, ToolSets: []ToolSet{ScopedTools},
		ProgramDirectories: []string{"/usr/bin", "/bin", "/usr/sbin", "/sbin"},
		Commands:           defaultCommands(),
		MaxConcurrent:      4, MaxAuditFiles: 10, MaxAuditBytes: 10 * mib,
	}
}

// defaultCommands are allowed where a configuration names no commands.
func defaultCommands() map[string]Command {
	commands := map[string]Command{}
	for _, line := range []string{
		"ls -l -a -h -t -r -1",
		"pwd",
		"echo -n",
		"cat -n -b -s",
		"head -n -c",
		"tail -n -c",
		"wc -l -w -c -m",
		"grep -i -n -v -c -l -w -x -E -F -r -A -B -C",
	} {
		words := strings.Fields(line)
		commands[words[0]] = Command{Name: words[0], Program: words[0], Effect: Read, Permission: Allow, AllowedArgs: words[1:]}
	}
	return commands
}

func fromMacShellVariables() (*Policy, error) {
	policy := macShellDefaults(originEnvironment)
	selected := maps.Clone(policy.Commands)
	names := listVariable("MAC_SHELL_COMMANDS")
	maps.DeleteFunc(selected, func(name string, _ Command) bool { return !slices.Contains(names, name) })
	for _, name := range names {
		if _, known := selected[name]; !known {
			policy.Warnings = append(policy.Warnings, fmt.Sprintf("MAC_SHELL_COMMANDS selects only among the default commands; list %s in a configuration file", name))
		}
	}
	if len(selected) > 0 {
		policy.Commands = selected
	}
	return policy, cmp.Or(
		policy.addRoots(listVariable("MAC_SHELL_ROOTS"), "MAC_SHELL_ROOTS"),
		policy.readNetworkVariables(),
		policy.readAuditVariable(cmp.Or(os.Getenv("MAC_SHELL_AUDIT_DIR"), macShellAuditDir())),
	)
}
