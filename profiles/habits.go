package profiles

import (
	"cmp"
	"path/filepath"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
)

// Habits are how the server that a [Source] comes from treats its commands.
type Habits struct {
	// StartsInPlace runs commands where the server was started, if that is in a root.
	StartsInPlace bool
	// OnlyWrites says that every command has the write effect.
	OnlyWrites bool
	// Registers lets a caller register any program of the system's. That program
	// brings no grants with it.
	Registers bool
	// DistrustsRoots runs nothing without a root, no program from inside one, and
	// nothing on a file that has a second name.
	DistrustsRoots bool

	// env, unless nil, replaces the default environment, and limits the standard profile.
	env    []string
	limits nsjail.Limits
	// ignored are spawnguard's variables that it does not read.
	ignored []string
	// The rest are remedies, where no file has keys for them.
	allow, addRoot, write, moreTime, moreOutput string
}

// Habits returns those of the policy's source.
func (p *Policy) Habits() (h Habits) {
	older := nsjail.Limits{Timeout: 30 * time.Second, StdoutBytes: 1 * mib, StderrBytes: 1 * mib, Descriptors: 1024, Processes: 1024}
	switch p.Source {
	case Flags:
		h = Habits{allow: "add it to --allow or --allow-write", addRoot: "add it with --root", write: "name the command with --allow-write"}
	case Unconfigured:
		h = Habits{
			StartsInPlace: true, Registers: true, ignored: []string{netVariable, hostsVariable},
			allow: "name it with --allow or --allow-write, or in a policy", addRoot: "add it to " + rootsVariable, write: "name the command with --allow-write",
		}
	case ShellServer:
		h = Habits{
			StartsInPlace: true, OnlyWrites: true, env: []string{}, limits: older,
			allow: "add it to ALLOW_COMMANDS", addRoot: "add it to " + rootsVariable,
			moreTime: "pass a larger timeout, up to MCP_SHELL_MAX_TIMEOUT_SECONDS", moreOutput: "raise MCP_SHELL_OUTPUT_LIMIT_BYTES",
		}
	case MacShell:
		h = Habits{
			DistrustsRoots: true, env: []string{"LC_ALL=C"}, limits: older, ignored: []string{rootsVariable},
			allow: `add it to MAC_SHELL_COMMANDS, or to "commands" in ~/.mac-shell-mcp/config.json`, addRoot: "add it to MAC_SHELL_ROOTS",
			write:      `give the command "effect": "write" in ~/.mac-shell-mcp/config.json`,
			moreOutput: `raise "maxOutputBytes" in ~/.mac-shell-mcp/config.json`,
		}
	}
	if file := p.file(); file != "" {
		h.ignored = []string{netVariable, hostsVariable, rootsVariable}
		h.allow, h.addRoot = `add it to "commands" in `+file, `add it to "allowedRoots" in `+file
		h.write = `give the command "effect": "write" in ` + file
		h.moreTime, h.moreOutput = `raise "timeoutMs" in `+file, `raise "maxOutputBytes" in `+file
	}
	return h
}

// file names where the policy's keys are written, or is empty if it has none.
func (p *Policy) file() string {
	if p.Source != File && p.Source != "" && !filepath.IsAbs(p.Origin) {
		return ""
	}
	return cmp.Or(p.Origin, "the policy")
}

// HowToAllow says where the operator would allow another command.
func (p *Policy) HowToAllow() string { return p.Habits().allow }

// HowToAllowWriting says how the operator would let a command write the roots.
func (p *Policy) HowToAllowWriting() string { return p.Habits().write }

// HowToAddRoot says where the operator would add a root.
func (p *Policy) HowToAddRoot() string { return p.Habits().addRoot }
