package guard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/state"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

const maxEditBytes = 8 << 20

var errTooLargeToEdit = errors.New("the file is larger than 8 MiB; use a command on it")

// An Edit reads or changes one file. It is done by cat in a sandbox that has the
// policy's common grants, and is admitted and recorded like any request.
type Edit struct {
	// Tool, Approve and DryRun are as in a [Request].
	Tool    string
	Approve func(ctx context.Context, question string) error
	DryRun  bool
	// Path, if relative, starts at the first root.
	Path string
	// Change, unless nil, returns the new content, or why there is none. That needs
	// a command that may write the roots, or a path that all may write.
	Change func(old []byte) ([]byte, error)
	// Creates allows a file that does not exist, whose old content is nil, and makes
	// its directories.
	Creates bool
}

// Edit returns the old content as the Stdout, and how the last command ran.
func (g *Guard) Edit(ctx context.Context, edit Edit) (*Output, error) {
	request := &Request{Tool: edit.Tool, Approve: edit.Approve, DryRun: edit.DryRun, Commands: []Command{catWith("<", edit.Path)}}
	if edit.Change != nil {
		request.Commands[0] = catWith(">", edit.Path)
	}
	e, err := g.decideEdit(request, &edit)
	if err == nil {
		var leave func()
		if leave, err = e.admit(ctx); err == nil {
			defer leave()
			return e.perform(ctx)
		}
	}
	return nil, g.recordRefusal(request, request.Commands, err)
}

func catWith(operator, path string) Command {
	redirect, _ := parseRedirect(operator)
	redirect.Path = path
	return Command{Program: "cat", Redirects: []nsjail.Redirect{redirect}}
}

// An editing is an allowed [Edit].
type editing struct {
	*Guard
	*Edit
	request *Request
	// real is the file's path, through any symlinks.
	real       string
	effect     profiles.Effect
	permission profiles.Permission
}

func (g *Guard) decideEdit(request *Request, edit *Edit) (*editing, error) {
	if err := request.Commands[0].check(true); err != nil {
		return nil, err
	}
	if edit.Path == "" || strings.HasSuffix(edit.Path, "/") {
		return nil, refuse(BadRequest, edit.Path, "the path must name a file")
	}
	path := from(g.defaultDir, edit.Path)
	existing := path
	for edit.Creates && !hostpath.Present(existing) && !strings.HasSuffix(existing, "/..") {
		existing = hostpath.Parent(existing)
	}
	real, err := g.readable(cmp.Or(strings.TrimPrefix(existing, g.defaultDir+"/"), existing))
	if err != nil {
		return nil, err
	}
	if existing == path && (hostpath.IsDir(real) || isSpecial(real)) {
		return nil, refuse(BadRequest, edit.Path, "%s is not a regular file", printable.Clip(edit.Path))
	}
	e := &editing{Guard: g, Edit: edit, request: request, real: filepath.Join(real, path[len(existing):]), effect: profiles.Read}
	if edit.Change != nil && !covered(e.real, g.policy.Grant(profiles.Command{}).Writable) {
		if e.effect = profiles.Write; !hostpath.WithinAny(e.real, g.policy.Roots) {
			return nil, refuse(WritesRefused, edit.Path, `%s is shared read-only; to change it, list it under "writable" in a policy`, printable.Clip(edit.Path))
		}
	}
	switch e.permission = g.permissionTo(e.effect); {
	case e.permission != profiles.Deny:
		return e, nil
	case e.effect == profiles.Write:
		return nil, refuse(WritesRefused, edit.Path, "no command may write the roots, so no file there can be changed; to allow it, choose a command and %s", g.policy.HowToAllowWriting())
	}
	return nil, refuse(NotAllowed, edit.Path, "no command is allowed, so no file can be read; to allow one, %s", g.policy.HowToAllow())
}

// permissionTo returns the widest permission of the commands that have an effect.
func (e *engine) permissionTo(effect profiles.Effect) profiles.Permission {
	widest := profiles.Deny
	if len(e.policy.CommandPatterns) > 0 {
		return profiles.Allow
	}
	for _, r := range e.listed {
		if widest != profiles.Allow && (effect == profiles.Read || r.command.Effect == effect) {
			widest = r.command.Permission
		}
	}
	return widest
}

// admit also keeps edits of one file, which models send side by side, from undoing
// each other.
func (e *editing) admit(ctx context.Context) (func(), error) {
	var decision Decision
	if e.permission == profiles.Ask {
		decision.Question = "Read this file?\n\n    " + printable.Quoted(e.real) + "\n"
		if e.Change != nil {
			decision.Question = "Change this file?\n\n    " + printable.Quoted(e.real) + "\n"
		}
		if e.DryRun {
			decision.Question += dryRunPromise
		}
	}
	leave, err := e.Guard.admit(ctx, e.request, &decision)
	if err != nil || e.Change == nil {
		return leave, err
	}
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		release, err := state.Hold(e.caller.State, "editing:"+e.real, 1)
		if err == nil {
			return func() { release(); leave() }, nil
		}
		if errors.Is(err, state.ErrFull) {
			err = sleep(ctx, pause)
		}
		if err != nil {
			leave()
			return nil, err
		}
	}
}

func (e *editing) perform(ctx context.Context) (output *Output, err error) {
	var old []byte
	if !e.Creates || hostpath.Present(e.real) {
		if output, err = e.run(ctx, nil, false, catWith("<", e.real)); err != nil || e.Change == nil {
			return output, err
		}
		old = append([]byte{}, output.Stdout...)
	}
	content, err := e.Change(old)
	if err == nil && len(content) > maxEditBytes {
		err = errTooLargeToEdit
	}
	if err != nil {
		return nil, e.recordRefusal(e.request, e.request.Commands, err)
	}
	commands := []Command{catWith(">", e.real)}
	if old == nil {
		commands[0].Redirects[0].Flag |= os.O_EXCL
	}
	if dir := filepath.Dir(e.real); !hostpath.IsDir(dir) {
		commands[0].Join = And
		commands = slices.Insert(commands, 0, Command{Program: "mkdir", Args: []string{"-p", dir}})
	}
	// Once the file is emptied, stopping would lose it.
	ctx = context.WithoutCancel(ctx)
	output, err = e.run(ctx, content, e.DryRun, commands...)
	if err != nil && output != nil && old != nil && !e.DryRun {
		if _, failed := e.run(ctx, old, false, catWith(">", e.real)); failed != nil {
			return nil, fmt.Errorf("%w; the file's old content could not be put back either", err)
		}
	}
	if err != nil {
		return nil, err
	}
	output.Stdout = old
	return output, nil
}

// run returns an output beside its error if a command started.
func (e *editing) run(ctx context.Context, input []byte, dryRun bool, commands ...Command) (*Output, error) {
	var stdout, stderr bytes.Buffer
	request := &Request{Tool: e.Tool, Commands: commands, DryRun: dryRun, Stdin: bytes.NewReader(input), Stdout: &stdout, Stderr: &stderr}
	decision := &Decision{waited: true}
	for i := range commands {
		path, err := profiles.SystemProgram(commands[i].Program)
		if err != nil {
			return nil, e.recordRefusal(request, commands, err)
		}
		utility := profiles.Command{Name: commands[i].Program, Program: path, Effect: e.effect, MayRun: []string{}, Grants: profiles.Grant{Net: profiles.NoNetwork}}
		step, err := e.step(request, &commands[i], &rule{command: utility}, e.defaultDir)
		if err != nil {
			return nil, e.recordRefusal(request, commands, err)
		}
		step.Spec.AllowExecBestEffort, step.Spec.Publish, step.Spec.PreferredLimits.StdoutBytes = true, nil, maxEditBytes
		decision.Stages, decision.Limits = append(decision.Stages, step), step.Spec.PreferredLimits
	}
	result := &Result{Limits: decision.Limits}
	err := e.carryOut(ctx, request, decision, result)
	switch {
	case result.Report == nil:
		return nil, err
	case errors.Is(err, nsjail.ErrStdoutLimit):
		err = errTooLargeToEdit
	case err == nil && result.Report.ExitCode != 0:
		err = fmt.Errorf("%s: %s", printable.Clip(e.Path), printable.Clip(cmp.Or(strings.TrimSpace(stderr.String()), "the command was killed")))
	}
	return &Output{Result: *result, Stdout: stdout.Bytes()}, err
}
