package guard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/stage"
	"github.com/spawnguard/spawnguard/internal/workspace"
)

// maxDiffBytes bounds [Result.Diff].
const maxDiffBytes = 16 << 20

var errDiffTooLong = errors.New("the diff is too long")

// executeDry runs a request with its writes staged in a temporary directory.
func (g *Guard) executeDry(ctx context.Context, request *Request, decision *Decision, result *Result) (err error) {
	dir, remove, err := stage.Temporary()
	if err != nil {
		return g.recordRefusal(request, request.Commands, fmt.Errorf("dry run: %w", err))
	}
	defer func() { err = cmp.Or(err, remove()) }()
	stopped := g.execute(ctx, request, decision, result, dir)
	if result.Report == nil || ctx.Err() != nil {
		return stopped
	}
	diff := boundedBuffer{limit: maxDiffBytes}
	err = preview(dir, &diff)
	result.Diff = string(diff.kept)
	if errors.Is(err, errDiffTooLong) {
		result.Diff = result.Diff[:bytes.LastIndexByte(diff.kept, '\n')+1] + fmt.Sprintf("# The diff is cut here, at %d MiB.\n", maxDiffBytes>>20)
	} else if err != nil {
		return cmp.Or(stopped, fmt.Errorf("dry run: reading the changes: %w", err))
	}
	return stopped
}

func preview(dir string, w io.Writer) error {
	review, err := workspace.Inspect(dir, workspace.Choice{})
	if err != nil {
		return err
	}
	return errors.Join(review.WritePreview(w), review.Close())
}

type boundedBuffer struct {
	kept  []byte
	limit int
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	room := min(len(p), b.limit-len(b.kept))
	if b.kept = append(b.kept, p[:room]...); room < len(p) {
		return room, errDiffTooLong
	}
	return room, nil
}

// runInTurn runs a pipeline one command at a time, since a stage takes only one.
// What passes between them is held in memory, up to the limit on stdout.
func (x *execution) runInTurn(steps []Step, stdin io.Reader) error {
	last := len(steps) - 1
	for i := range steps[:last] {
		var passed bytes.Buffer
		overflow := fmt.Errorf("a dry run holds what passes through a pipe, and %s wrote more than %d bytes", printable.Clip(steps[i].Command.Program), x.stdout.limit)
		pipe := &meter{mu: x.stdout.mu, to: &passed, limit: x.stdout.limit, exceeded: overflow, stop: x.stop}
		if err := x.runJoined(steps[i:i+1], stdin, pipe); err != nil {
			return err
		}
		stdin = &passed
	}
	return x.runJoined(steps[last:], stdin, &x.stdout)
}
