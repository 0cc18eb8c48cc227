package mcp

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// scopedTools are mac-shell-mcp's.
func (b *toolbox) scopedTools() []*tool {
	name, args := aString("An allowed command's name."), stringList(aboutArgs)
	timeout := anInteger(1, "A shorter timeout than the policy's, in milliseconds.")
	single := func(cwd string) *schema {
		return objectOf(properties{
			"command": name, "args": args, "cwd": aString(cwd), "stdin": aString(aboutStdin), "timeoutMs": timeout, "dryRun": aBool(aboutDryRun),
		}, "command")
	}
	yes, no := new(true), new(false)
	reads := wire.ToolAnnotation{ReadOnlyHint: yes, DestructiveHint: no, IdempotentHint: yes, OpenWorldHint: no}
	runs, external, pipes := b.commandHints(false), b.commandHints(false), b.commandHints(true)
	runs.IdempotentHint, external.IdempotentHint, external.OpenWorldHint, pipes.IdempotentHint = no, no, yes, pipes.ReadOnlyHint
	return []*tool{{
		name:        "execute_command",
		description: "Run an allowed command without a shell, on files inside the roots. " + b.describeCommands(false) + " " + b.describeSandbox(),
		input:       single(aboutCwd),
		hints:       runs,
		run:         with(func(c *call, a commandArguments) (*wire.CallToolResult, error) { return executeCommand(c, a, false) }),
		fail:        failPlainly,
	}, {
		name: "execute_external_command",
		description: "Run an allowed command on paths outside the roots. The user is shown the command and those paths, and must approve each call. " +
			"Use execute_command where it will do. " + b.describeCommands(false),
		input: single("The working directory. Default: the first root."),
		hints: external,
		run:   with(func(c *call, a commandArguments) (*wire.CallToolResult, error) { return executeCommand(c, a, true) }),
		fail:  failPlainly,
	}, {
		name:        "execute_pipeline",
		description: "Run read-only commands joined by pipes. The exit code is the last one's. " + b.describeCommands(true) + " " + b.describeSandbox(),
		input: objectOf(properties{
			"stages": {Type: "array", MinItems: 1, Description: "The commands, in order.", Items: objectOf(properties{"command": name, "args": args}, "command")},
			"cwd":    aString(aboutCwd), "stdin": aString(aboutStdin), "timeoutMs": timeout,
		}, "stages"),
		hints: pipes, run: with(executePipeline), fail: failPlainly,
	}, {
		name:        "get_policy",
		description: "Show the roots, the allowed commands with their rules, and where they are configured.",
		input:       objectOf(properties{}),
		hints:       reads, run: getPolicy, fail: failPlainly,
	}, {
		name:        "suggest_policy_config",
		description: "Suggest, from the journal, the commands that could be allowed without asking. It changes nothing.",
		input:       objectOf(properties{}),
		hints:       reads, run: suggestPolicyConfig, fail: failPlainly,
	}}
}

type stageArguments struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

type scopedArguments struct {
	Cwd       string  `json:"cwd"`
	Stdin     *string `json:"stdin"`
	TimeoutMs float64 `json:"timeoutMs"`
}

func (a *scopedArguments) request(c *call, stages ...stageArguments) guard.Request {
	commands := make([]guard.Command, len(stages))
	for i, stage := range stages {
		commands[i] = guard.Command{Program: stage.Command, Args: stage.Args}
		if i > 0 {
			commands[i].Join = guard.Pipe
		}
	}
	request := c.newRequest(a.Cwd, a.Stdin, commands...)
	request.Timeout = duration(a.TimeoutMs, time.Millisecond)
	return request
}

type commandArguments struct {
	stageArguments
	scopedArguments
	DryRun bool `json:"dryRun"`
}

func executeCommand(c *call, a commandArguments, external bool) (*wire.CallToolResult, error) {
	request := a.request(c, a.stageArguments)
	request.External, request.DryRun = external, a.DryRun
	return executeScoped(c, request)
}

type pipelineArguments struct {
	scopedArguments
	Stages []stageArguments `json:"stages"`
}

func executePipeline(c *call, a pipelineArguments) (*wire.CallToolResult, error) {
	request := a.request(c, a.Stages...)
	request.ReadOnly = true
	return executeScoped(c, request)
}

func executeScoped(c *call, request guard.Request) (*wire.CallToolResult, error) {
	f, err := c.execute(request)
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok && refusal.Reason == guard.OutsideRoots && refusal.Subject != "" &&
		!request.External && c.tools.offered["execute_external_command"] != nil {
		return nil, fmt.Errorf("%w, or ask the user with execute_external_command", err)
	} else if err != nil {
		return nil, err
	}
	result := struct {
		streams
		ExitCode   int            `json:"exitCode"`
		DurationMs float64        `json:"durationMs"`
		TimedOut   bool           `json:"timedOut"`
		Error      string         `json:"error,omitempty"`
		Sandbox    *nsjail.Report `json:"sandbox"`
	}{ExitCode: status(f.Report), DurationMs: milliseconds(f.Duration), TimedOut: f.Report.TimedOut, Sandbox: f.Report}
	body := f.stdout.text()
	if f.stderr.total > 0 {
		body += "\n[stderr]\n" + f.stderr.text()
	}
	var exit string
	if result.ExitCode != 0 && f.stopped == nil {
		exit = exitText(result.ExitCode)
	}
	diff, denials := f.diffText(request.DryRun), noticeText(denialLines(f.Report))
	result.streams = f.fit(structuredOnly, request.DryRun, body, diff, denials)

	var marks strings.Builder
	if result.Truncated {
		fmt.Fprintf(&marks, "[output truncated; %d bytes omitted]\n", result.OmittedBytes)
	}
	switch {
	case result.TimedOut:
		marks.WriteString("[command timed out]\n")
	case f.stopped != nil && !errors.Is(f.stopped, nsjail.ErrStdoutLimit) && !errors.Is(f.stopped, nsjail.ErrStderrLimit):
		result.Error = errorText(f.stopped)
		fmt.Fprintf(&marks, "[%s]\n", result.Error)
	}
	// The first item is there even when it is empty.
	content := append([]wire.Content{wire.NewTextContent(marks.String() + body)}, textItems(exit, diff, denials)...)
	return &wire.CallToolResult{Content: content, StructuredContent: result, IsError: result.Error != ""}, nil
}

type commandPolicy struct {
	Effect       profiles.Effect     `json:"effect"`
	Permission   profiles.Permission `json:"permission"`
	AllowedArgs  []string            `json:"allowedArgs"`
	AnyFlags     bool                `json:"anyFlags,omitempty"`
	ArgsPatterns []string            `json:"argsPatterns,omitempty"`
	CwdPattern   string              `json:"cwdPattern,omitempty"`
	Program      string              `json:"program"`
}

func getPolicy(c *call) (*wire.CallToolResult, error) {
	policy := c.tools.policy
	commands := map[string]commandPolicy{}
	for name := range policy.Commands {
		command, _ := policy.Command(name)
		if path, err := policy.LookPath(command); err == nil {
			command.Program = path
		}
		commands[name] = commandPolicy{
			command.Effect, command.Permission, list(command.AllowedArgs), command.AllowedArgs == nil,
			command.ArgsPatterns, command.CwdPattern, command.Program,
		}
	}
	return jsonResult(struct {
		Source             string                   `json:"source"`
		Roots              []string                 `json:"roots"`
		ProgramDirectories []string                 `json:"programDirectories"`
		Interactive        bool                     `json:"interactive"`
		Commands           map[string]commandPolicy `json:"commands"`
	}{policy.Origin, list(policy.Roots), list(policy.ProgramDirectories), c.interactive(), commands})
}

// list makes nil encode as [].
func list(items []string) []string { return append([]string{}, items...) }

func suggestPolicyConfig(c *call) (*wire.CallToolResult, error) {
	allowed, err := alwaysAllowed(c.tools.policy, c.user)
	if err != nil {
		return nil, err
	}
	type entry struct {
		Permission profiles.Permission `json:"permission"`
	}
	var suggestion struct {
		ConfigFile struct {
			Commands map[string]entry `json:"commands"`
		} `json:"configFile"`
		ExtensionField string   `json:"extensionField"`
		Notes          []string `json:"notes"`
	}
	suggestion.ConfigFile.Commands = map[string]entry{}
	for _, name := range allowed {
		suggestion.ConfigFile.Commands[name] = entry{profiles.Allow}
	}
	suggestion.ExtensionField = strings.Join(allowed, ",")
	suggestion.Notes = []string{
		"These are the configured commands that the journal shows as allowed and never refused.",
		"Nothing has changed. The user can merge configFile into the configuration, keeping each command's other keys, and send the server SIGHUP.",
	}
	return jsonResult(suggestion)
}

// alwaysAllowed returns the policy's commands that the user ran, and was never refused.
func alwaysAllowed(policy *profiles.Policy, user string) ([]string, error) {
	if policy.AuditLogDir == "" {
		return nil, nil
	}
	ran, refused := map[string]bool{}, map[string]bool{}
	names := policy.CommandNames()
	for record, err := range journal.Records(policy.AuditLogDir) {
		switch {
		case err != nil:
			return nil, err
		case !slices.Contains(names, record.Command), user != "" && record.User != user, record.Tool == "edit":
		case record.Decision == journal.Allowed && record.Effect != "":
			ran[record.Command] = true
		case record.Decision == journal.Refused && record.Reason != awaitingAnswer:
			refused[record.Command] = true
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(ran)), func(name string) bool { return refused[name] }), nil
}
