package guard

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// A Decision is how an allowed request would run.
type Decision struct {
	// Stages has an entry for each of the request's commands.
	Stages []Step
	// Limits are the tightest of the steps'. Their timeout and output caps cover
	// the request as a whole.
	Limits nsjail.Limits
	// Question, unless empty, is what the user must agree to first. It shows the
	// exact commands and paths.
	Question string

	// waited says that time has passed since the decision.
	waited bool
}

// A Step is how one command would run.
type Step struct {
	Command Command
	// Rule is the policy's command that allows it.
	Rule profiles.Command
	Tier Tier
	// Path is the program's file.
	Path string
	// Spec is its sandbox, with Outside shared.
	Spec nsjail.Spec
	// Outside are the real paths beyond the roots that it needs approved.
	Outside []string

	advise func(nsjail.Want) string
	// asks has a connection to a host that is not allowed wait for the operator.
	asks bool
}

// Stage is the former name of [Step].
//
// Deprecated: it has nothing to do with staged writes; use Step.
type Stage = Step

// Explain decides a request under policy, with no Guard, journal or sandbox.
func Explain(policy *profiles.Policy, request Request) (*Decision, error) {
	g, err := newGuard(policy, Options{})
	if err != nil {
		return nil, err
	}
	return g.Decide(request)
}

// Decide says how a request would run, and neither runs nor records it. The
// error is a [*Refusal] if the policy does not allow it, and wraps
// [nsjail.ErrNotFound] if an allowed program is not installed.
func (g *Guard) Decide(request Request) (*Decision, error) {
	decision, _, err := g.decide(&request)
	return decision, err
}

// decide also returns the commands that an error is about.
func (g *Guard) decide(request *Request) (*Decision, []Command, error) {
	commands := request.Commands
	switch {
	case len(commands) == 0:
		return nil, nil, refuse(BadRequest, "", "No command provided")
	case len(commands) > maxCommands:
		return nil, commands[:1], refuse(BadRequest, "", "a request may have up to %d commands, not %d", maxCommands, len(commands))
	case request.Timeout < 0 || request.Descriptors < 0:
		return nil, commands, refuse(BadRequest, "", "a timeout or a number of descriptors cannot be negative")
	}
	commands = slices.Clone(commands)
	request.Commands = commands
	rules := make([]*rule, len(commands))
	for i := range commands {
		var err error
		commands[i] = g.spelledOut(commands[i])
		if rules[i], err = g.checkCommand(request, i); err != nil {
			return nil, commands[i : i+1], err
		}
	}
	if len(g.policy.Roots) == 0 && g.habits.DistrustsRoots {
		return nil, commands, refuse(OutsideRoots, "", "no roots are configured, so nothing runs; choose a directory and %s", g.policy.HowToAddRoot())
	}
	dir, err := g.workingDir(request.Dir)
	if err != nil {
		return nil, commands, err
	}
	decision := &Decision{Stages: make([]Step, len(commands))}
	for i, r := range rules {
		if decision.Stages[i], err = g.step(request, &commands[i], r, dir); err != nil {
			return nil, commands[i : i+1], err
		}
		decision.Limits = decision.Limits.Tighten(decision.Stages[i].Spec.PreferredLimits)
	}
	if decision.Question, err = question(request, decision.Stages); err != nil {
		return nil, commands, err
	}
	return decision, nil, nil
}

// checkCommand makes the checks that need no look at the file system.
func (g *Guard) checkCommand(request *Request, index int) (*rule, error) {
	command := &request.Commands[index]
	if err := command.check(index == 0); err != nil {
		return nil, err
	}
	if pipelineLength(request.Commands[index:]) > maxPipeline {
		return nil, refuse(BadRequest, "", "a pipeline may have up to %d commands", maxPipeline)
	}
	r, err := g.ruleFor(command)
	if err != nil {
		return nil, err
	}
	r, args, err := g.bySubcommand(r, command.Args)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(r.conditions.checkArgs(r.programName(), args), r.narrowing.checkArgs(r.programName(), command.Args)); err != nil {
		return nil, err
	}
	if request.ReadOnly && r.command.Effect == profiles.Write {
		return nil, refuse(WritesRefused, command.Program, "%s has the write effect, and this tool runs only commands that read; run it on its own", printable.Clip(command.Program))
	}
	return r, g.checkEnv(r, request.Env)
}

func (e *engine) checkEnv(r *rule, env map[string]string) error {
	for name, value := range env {
		if !slices.Contains(hashedVariables[:], name) && !e.policy.ListsEnv(r.command, name) {
			return refuse(BadVariable, name, `a call may not set the variable %q; to allow it, list its name under "env" in a policy`, printable.Clip(name))
		}
		if e.fixesEnv(r.command, name) {
			return refuse(BadVariable, name, `the policy fixes the value of %s; to let a call set it, list only its name under "env"`, name)
		}
		if checkWord(name+"="+value) != nil { // its error would put the value in the journal
			return refuse(BadVariable, name, "the value of %s contains a NUL byte or is over %d KiB", name, maxArgumentBytes>>10)
		}
	}
	return nil
}

func (e *engine) fixesEnv(command profiles.Command, name string) bool {
	return !e.policy.ListsEnv(command, name) &&
		slices.ContainsFunc(e.policy.Grant(command).Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

func (r *rule) programName() string { return filepath.Base(r.command.Program) }

func (g *Guard) step(request *Request, command *Command, r *rule, dir string) (Step, error) {
	grant := g.policy.Grant(r.command)
	path, sandbox, err := g.sandboxFor(r, grant, dir)
	if err != nil {
		return Step{}, err
	}
	step := Step{Command: *command, Rule: r.command, Tier: g.tier(r), Path: path, Spec: sandbox, advise: profiles.Adviser{Grant: grant}.Advise, asks: grant.Ask}
	spec := &step.Spec
	view := scope{engine: g.engine, spec: spec, dir: dir, writes: r.command.Effect == profiles.Write, mayAsk: request.External}
	if err := view.check(r.programName(), command); err != nil {
		return Step{}, err
	}
	if err := cmp.Or(r.conditions.checkDir(dir), r.narrowing.checkDir(dir)); err != nil {
		return Step{}, err
	}
	step.Outside = view.outside
	// A hard link in the roots is shared already. Naming it would lift its
	// protection, and let a command swap it for a symlink that a mount follows.
	unshared := slices.DeleteFunc(slices.Clone(view.outside), func(path string) bool { return hostpath.WithinAny(path, g.policy.Roots) })
	if view.writes {
		spec.Writable = append(spec.Writable, unshared...)
	} else {
		spec.ReadOnly = append(spec.ReadOnly, unshared...)
	}
	if request.Terminal {
		spec.Env = append(spec.Env, terminalEnv[:]...)
	}
	for _, name := range slices.Sorted(maps.Keys(request.Env)) {
		spec.Env = append(spec.Env, name+"="+request.Env[name])
	}
	// With no policy, the allowed commands are the registered ones.
	if g.habits.Registers && spec.AllowExecBestEffort {
		programs, err := g.registeredPrograms()
		if err != nil {
			return Step{}, err
		}
		spec.AllowExec = slices.Concat(spec.AllowExec, programs)
	}
	spec.PreferredLimits = g.limitsFor(request, r, spec.PreferredLimits)
	return step, nil
}

func (e *engine) limitsFor(request *Request, r *rule, limits nsjail.Limits) nsjail.Limits {
	switch {
	case request.Background && e.options.BackgroundTimeout > 0:
		limits.Timeout = e.options.BackgroundTimeout
	case e.policy.MaxTimeout > 0 && r.profile == "" && (request.Timeout > 0 || request.Background):
		limits.Timeout = e.policy.MaxTimeout
	}
	return limits.Tighten(nsjail.Limits{Timeout: request.Timeout, Descriptors: request.Descriptors})
}
