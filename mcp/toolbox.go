package mcp

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/profiles"
)

// A model reads the list of tools in every conversation.
const maxListingBytes, maxAgentListingBytes = 28_000, 5_900

// A toolbox is the tools as one policy has them.
type toolbox struct {
	policy *profiles.Policy
	// common is what all its commands are granted.
	common profiles.Grant
	// room bounds each list of commands or paths in a description.
	room int
	// offered has the tools by name; disabled, those that the policy leaves out.
	offered  map[string]*tool
	disabled []string
	listing  []wire.Tool
}

// newToolbox says as much of the policy as the listing has room for.
func newToolbox(policy *profiles.Policy, sets []profiles.ToolSet) (*toolbox, error) {
	most := maxListingBytes
	if slices.Equal(sets, []profiles.ToolSet{AgentTools}) {
		most = maxAgentListingBytes
	}
	for room := 8 << 10; ; room = room * 2 / 3 {
		b := &toolbox{policy: policy, common: policy.Grant(profiles.Command{}), room: room, offered: map[string]*tool{}, listing: []wire.Tool{}}
		if err := b.fill(sets); err != nil {
			return nil, err
		}
		if encoded, err := json.Marshal(b.listing); err != nil || len(encoded) <= most || room == 0 {
			return b, err
		}
	}
}

func (b *toolbox) fill(sets []profiles.ToolSet) error {
	for _, set := range sets {
		tools, err := b.toolsOf(set)
		if err != nil {
			return err
		}
		for _, t := range tools {
			if enabled := b.policy.EnabledTools; enabled != nil && !slices.Contains(enabled, t.name) && t.name != "get_policy" {
				b.disabled = append(b.disabled, t.name)
			} else {
				b.offered[t.name] = t
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.offered)) {
		t := b.offered[name]
		listed := wire.Tool{Name: name, Description: t.description, RawInputSchema: t.input.encode(), RawOutputSchema: t.output.encode(), Annotations: t.hints}
		if t.asTask {
			listed.Execution = &wire.ToolExecution{TaskSupport: wire.TaskSupportOptional}
		}
		b.listing = append(b.listing, listed)
	}
	return nil
}

func (b *toolbox) toolsOf(set profiles.ToolSet) ([]*tool, error) {
	switch set {
	case AgentTools:
		return b.agentTools(), nil
	case profiles.GuardTools:
		return append(b.guardTools(), auditTools()...), nil
	case profiles.ShellTools:
		return b.shellTools(), nil
	case profiles.ScopedTools:
		return b.scopedTools(), nil
	case JobTools:
		return b.jobTools(), nil
	}
	return nil, fmt.Errorf("unknown tool set %q: use agent, guard, shell, scoped or jobs", set)
}

// commandHints are for a tool that runs the policy's commands, or only those that read.
func (b *toolbox) commandHints(readOnly bool) wire.ToolAnnotation {
	commands := []profiles.Command{{}}
	if len(b.policy.CommandPatterns) > 0 && !readOnly {
		commands[0].Effect = profiles.Write
	}
	for _, name := range b.policy.CommandNames() {
		if command, _ := b.policy.Command(name); !readOnly || command.Effect == profiles.Read {
			commands = append(commands, command)
		}
	}
	var changes, open bool
	for _, command := range commands {
		for _, g := range []profiles.Grant{b.common, command.Grants} {
			// What listens on a socket, or drives a device, may do anything.
			changes = changes || command.Effect == profiles.Write || len(g.Writable)+len(g.Sockets)+len(g.Devices) > 0
			open = open || g.Net == profiles.HostNetwork || len(g.AllowedHosts)+len(g.Credentials)+len(g.Publish)+len(g.Sockets) > 0
		}
	}
	return wire.ToolAnnotation{ReadOnlyHint: new(!changes && !open), DestructiveHint: &changes, OpenWorldHint: &open}
}
