package mcp

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// guardTools are mcp-stdio-shellguard's.
func (b *toolbox) guardTools() []*tool {
	allowed := "First register the program with register_allowlist, and pass that toolName. It sees its working directory read-only. "
	registrable := "Any program in the system's program directories can be registered."
	if !b.policy.Habits().Registers {
		allowed = "Pass an allowed command's name as both toolName and the program, or a toolName from register_allowlist. " + b.describeCommands(false) + " "
		registrable = "Only the policy's programs can be registered, and its rules still apply. " + b.describeCommands(false)
	}
	toolName := aString("The name of a registration, or of one of the policy's commands.")
	program := aString("The program, spelled as it was registered or as the policy names it.")
	timeout := anInteger(1, "A shorter timeout than the profile's, in milliseconds.")
	runs := b.commandHints(false)
	blockOnReplay := aBool("Refuse the call if the same one was made in the last hour.")
	return []*tool{{
		name:        "guard_exec",
		description: "Run an allowed program without a shell and return its output. " + allowed + b.describeSandbox(),
		input: objectOf(properties{
			"toolName": toolName, "command": program, "args": stringList(aboutArgs), "cwd": aString(aboutCwd), "env": stringMap(aboutEnv),
			"timeoutMs": timeout, "blockOnReplay": blockOnReplay, "dryRun": aBool(aboutDryRun),
		}, "toolName", "command", "args"),
		hints: runs, run: with(guardExec), fail: failAsGuard,
	}, {
		name:        "guard_spawn",
		description: "Run an allowed program without a shell and return the SHA-256 of its output, not the output. " + allowed + b.describeSandbox(),
		input: objectOf(properties{
			"toolName": toolName, "file": program, "args": stringList(aboutArgs), "cwd": aString(aboutCwd), "env": stringMap(aboutEnv),
			"fdBudget": anInteger(1, "A lower limit of open files than the profile's."), "shell": aBool("Always refused if true."),
			"timeoutMs": timeout, "blockOnReplay": blockOnReplay, "dryRun": aBool(aboutDryRun),
		}, "toolName", "file", "args"),
		hints: runs, run: with(guardSpawn), fail: failAsGuard,
	}, {
		name: "register_allowlist",
		description: "Name a program and the arguments it may take, for guard_exec and guard_spawn. " +
			"A registration never changes what is visible, writable or reachable. " + registrable,
		input: objectOf(properties{
			"toolName":       aString("The name to register. Registering it again replaces it."),
			"executable":     aString("The program, as calls will spell it."),
			"argsPatterns":   stringList("Unanchored RE2 expressions. Each argument must match one. An empty list allows any arguments."),
			"cwdPattern":     aString("A glob that the real working directory must match."),
			"sandboxProfile": oneOf("The limits. Default: standard.", profiles.Strict, profiles.Standard, profiles.Permissive),
		}, "toolName", "executable", "argsPatterns"),
		hints: hints(false, false), run: with(registerAllowlist), fail: failAsGuard,
	}, {
		name:        "replay_check",
		description: "Compute a call's canonical hash and say whether the same call was made in the last hour.",
		input: objectOf(properties{
			"executable": aString("The program."), "args": stringList("Its arguments."), "cwd": aString("The working directory, as the call gives it."),
			"env": stringMap("The call's variables."), "record": aBool("Also enter the call in the window. Default: false."),
		}, "executable", "args"),
		hints: hints(true, false), run: with(replayCheck), fail: failAsGuard,
	}, {
		name:        "sandbox_status",
		description: "Show the limits that a tool runs under, and which kernel layers this host enforces.",
		input:       objectOf(properties{"toolName": toolName}),
		hints:       hints(true, false), run: with(sandboxStatus), fail: failAsGuard,
	}, {
		name:        "trust_tier",
		description: "Rate how closely a tool's calls are bounded, from LOW (not registered) to CRITICAL, and say what would raise it.",
		input:       objectOf(properties{"toolName": toolName}, "toolName"),
		hints:       hints(true, false), fail: failAsGuard,
		run: with(func(c *call, a namedTool) (*wire.CallToolResult, error) { return jsonResult(c.guard.Trust(a.ToolName)) }),
	}}
}

type namedTool struct {
	ToolName string `json:"toolName"`
}

// guardedCall has the arguments that guard_exec and guard_spawn share.
type guardedCall struct {
	namedTool
	Args          []string          `json:"args"`
	Cwd           string            `json:"cwd"`
	Env           map[string]string `json:"env"`
	TimeoutMs     float64           `json:"timeoutMs"`
	BlockOnReplay bool              `json:"blockOnReplay"`
	DryRun        bool              `json:"dryRun"`
}

func (a *guardedCall) request(c *call, program string) guard.Request {
	request := c.newRequest(a.Cwd, nil, guard.Command{Rule: cmp.Or(a.ToolName, program), Program: program, Args: a.Args})
	request.Env, request.Timeout = a.Env, duration(a.TimeoutMs, time.Millisecond)
	request.BlockOnReplay, request.DryRun = a.BlockOnReplay, a.DryRun
	return request
}

// guardedOutcome has the fields that their results share.
type guardedOutcome struct {
	// The failure is set if the command was stopped.
	*guardFailure
	ExitCode      int            `json:"exitCode"`
	Signal        *string        `json:"signal"`
	DurationMs    float64        `json:"durationMs"`
	TrustTier     guard.Tier     `json:"trustTier"`
	CanonicalHash string         `json:"canonicalHash"`
	IsReplay      bool           `json:"isReplay"`
	Sandbox       *nsjail.Report `json:"sandbox"`
}

func outcomeOf(result *guard.Result, stopped error) guardedOutcome {
	return guardedOutcome{
		stoppedFailure(result, stopped), result.Report.ExitCode, result.Report.Signal, milliseconds(result.Duration),
		result.Tier, result.CanonicalHash, result.IsReplay, result.Report,
	}
}

func failedIf(stopped error, result *wire.CallToolResult, err error) (*wire.CallToolResult, error) {
	if err == nil {
		result.IsError = stopped != nil
	}
	return result, err
}

type execArguments struct {
	guardedCall
	Command string `json:"command"`
}

func guardExec(c *call, a execArguments) (*wire.CallToolResult, error) {
	f, err := c.execute(a.request(c, a.Command))
	if err != nil {
		return nil, err
	}
	result, err := jsonResult(struct {
		streams
		guardedOutcome
	}{f.fit(alsoInJSONText, a.DryRun), outcomeOf(f.Result, f.stopped)})
	return failedIf(f.stopped, result, err)
}

type spawnArguments struct {
	guardedCall
	File     string  `json:"file"`
	FDBudget float64 `json:"fdBudget"`
	Shell    bool    `json:"shell"`
}

func guardSpawn(c *call, a spawnArguments) (*wire.CallToolResult, error) {
	request := a.request(c, a.File)
	if a.Shell {
		return nil, c.refuse(request.Commands[0], &guard.Refusal{Reason: guard.NotAllowed, Message: "shell: true is never allowed; name the program, and give its arguments as a list"})
	}
	request.Descriptors = int(min(a.FDBudget, math.MaxInt32))
	digest, stopped := c.guard.Spawn(c.ctx, request)
	if digest == nil {
		return nil, stopped
	}
	boundReport(digest.Report)
	patch := (&finished{stdout: new(capture), stderr: new(capture), diff: captured(digest.Diff)}).fit(alsoInJSONText, a.DryRun)
	result, err := jsonResult(struct {
		Pid        int     `json:"pid"`
		StdoutHash string  `json:"stdoutHash"`
		StderrHash string  `json:"stderrHash"`
		FDBudget   int     `json:"fdBudget"`
		Diff       *string `json:"diff,omitempty"`
		Truncated  bool    `json:"truncated,omitempty"`
		guardedOutcome
	}{digest.Pid, digest.StdoutHash, digest.StderrHash, digest.Limits.Descriptors, patch.Diff, patch.Truncated, outcomeOf(&digest.Result, stopped)})
	return failedIf(stopped, result, err)
}

type registerArguments struct {
	namedTool
	Executable     string   `json:"executable"`
	ArgsPatterns   []string `json:"argsPatterns"`
	CwdPattern     string   `json:"cwdPattern"`
	SandboxProfile string   `json:"sandboxProfile"`
}

func registerAllowlist(c *call, a registerArguments) (*wire.CallToolResult, error) {
	command := guard.Command{Program: a.Executable, Args: append([]string{a.ToolName}, a.ArgsPatterns...)}
	registration := guard.Registration{
		Name: a.ToolName, Executable: a.Executable, ArgsPatterns: a.ArgsPatterns, CwdPattern: a.CwdPattern, Profile: a.SandboxProfile,
	}
	if err := c.guard.CheckRegistration(registration); err != nil {
		return nil, c.refuse(command, err)
	}
	// Recording may refuse it too, and must then leave an earlier one of that name.
	if err := c.guard.Record(c.tool.name, command, nil); err != nil {
		return nil, err
	}
	if err := c.guard.Register(registration); err != nil {
		return nil, c.refuse(command, err)
	}
	profile, _, err := c.guard.Limits(a.ToolName)
	if err != nil {
		return nil, err
	}
	if a.SandboxProfile != "" && profile != a.SandboxProfile {
		c.note("sandboxProfile was lowered to the policy's, " + profile)
	}
	return jsonResult(struct {
		Registered       bool       `json:"registered"`
		ToolName         string     `json:"toolName"`
		Executable       string     `json:"executable"`
		ArgsPatternCount int        `json:"argsPatternCount"`
		SandboxProfile   string     `json:"sandboxProfile"`
		DerivedTrustTier guard.Tier `json:"derivedTrustTier"`
	}{true, a.ToolName, a.Executable, len(a.ArgsPatterns), profile, c.guard.Trust(a.ToolName).Tier})
}

type replayArguments struct {
	Executable string            `json:"executable"`
	Args       []string          `json:"args"`
	Cwd        string            `json:"cwd"`
	Env        map[string]string `json:"env"`
	Record     bool              `json:"record"`
}

func replayCheck(c *call, a replayArguments) (*wire.CallToolResult, error) {
	window := c.guard.Replay()
	if window == nil {
		return nil, errors.New("this server has no replay window")
	}
	hash := guard.CanonicalHash(a.Executable, a.Args, a.Cwd, a.Env)
	sighting, err := window.Look(hash, a.Record)
	if err != nil {
		return nil, err
	}
	result := struct {
		CanonicalHash string `json:"canonicalHash"`
		IsReplay      bool   `json:"isReplay"`
		WindowSize    int    `json:"windowSize"`
		LastSeenAtMs  int64  `json:"lastSeenAtMs,omitempty"`
	}{CanonicalHash: hash, IsReplay: sighting.IsReplay, WindowSize: sighting.WindowSize}
	if sighting.IsReplay {
		result.LastSeenAtMs = sighting.LastSeen.UnixMilli()
	}
	return jsonResult(result)
}

type cgroupLimits struct {
	MemoryMaxBytes int64 `json:"memoryMaxBytes,omitempty"`
	// CPUMaxQuota is in microseconds of every 100 ms.
	CPUMaxQuota int `json:"cpuMaxQuota,omitempty"`
	PidsMax     int `json:"pidsMax,omitempty"`
}

func sandboxStatus(c *call, a namedTool) (*wire.CallToolResult, error) {
	profile, limits, err := c.guard.Limits(a.ToolName)
	if err != nil {
		return nil, err
	}
	state := struct {
		Profile        string            `json:"profile"`
		TimeoutMs      int64             `json:"timeoutMs"`
		MaxStdoutBytes int64             `json:"maxStdoutBytes"`
		MaxStderrBytes int64             `json:"maxStderrBytes"`
		FDBudget       int               `json:"fdBudget"`
		CgroupActive   bool              `json:"cgroupActive"`
		CgroupLimits   cgroupLimits      `json:"cgroupLimits,omitzero"`
		Layers         []nsjail.Layer    `json:"layers"`
		Missing        map[string]string `json:"missing"`
	}{
		Profile: profile, TimeoutMs: limits.Timeout.Milliseconds(), MaxStdoutBytes: limits.StdoutBytes, MaxStderrBytes: limits.StderrBytes,
		FDBudget: limits.Descriptors, CgroupLimits: cgroupLimits{limits.MemoryBytes, int(math.Round(limits.CPUs * 100_000)), limits.Processes},
		Layers: []nsjail.Layer{}, Missing: map[string]string{},
	}
	if report, err := c.server.probe(); err != nil {
		state.Missing["sandbox"] = err.Error()
	} else {
		state.Layers = append(state.Layers, report.Layers...)
		maps.Copy(state.Missing, report.Missing)
	}
	if state.CgroupLimits != (cgroupLimits{}) {
		if err := nsjail.CheckCgroup(limits); err != nil {
			state.Missing[string(nsjail.Cgroup)] = err.Error()
		} else {
			state.CgroupActive = true
			delete(state.Missing, string(nsjail.Cgroup))
			state.Layers = slices.Compact(append(state.Layers, nsjail.Cgroup))
		}
	}
	return jsonResult(state)
}
