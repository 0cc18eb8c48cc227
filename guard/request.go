package guard

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/spawnguard/spawnguard/internal/printable"
)

// Bounds on one request.
const (
	maxCommands = 64
	// maxPipeline is lower, since its sandboxes all run at once.
	maxPipeline = 16
	// maxArgumentBytes is the kernel's MAX_ARG_STRLEN, less the final NUL.
	maxArgumentBytes = 128<<10 - 1
	maxCommandBytes  = 1 << 20
)

// A Request is one or more commands to run. All are decided before any runs.
type Request struct {
	// Tool names the caller in the journal.
	Tool     string
	Commands []Command
	// Dir is the working directory. Empty or relative, it starts at the first root.
	Dir string
	// Env may set HOME, LANG, LC_ALL, NODE_ENV, PATH, TZ, USER and the names that
	// the policy lists, but none to which the policy gives a value.
	Env map[string]string

	// Stdin may be nil, for no input; Stdout and Stderr, to discard the output.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// Timeout covers all the commands. It and Descriptors, unless zero, tighten
	// the policy's limits; under a policy with a MaxTimeout, Timeout may reach that.
	Timeout     time.Duration
	Descriptors int

	// ReadOnly refuses commands that have the write effect.
	ReadOnly bool
	// External asks for approval of paths outside the roots, where they would be
	// refused, and shares just those.
	External bool
	// BlockOnReplay refuses a single command that the replay window has seen.
	BlockOnReplay bool
	// DryRun keeps all writes from the real files, and reports them in
	// [Result.Diff]. The network, if the policy grants one, is still real.
	DryRun bool
	// Terminal gives the commands a terminal for their streams. Stdin is typed on it,
	// and Stdout gets all that it shows.
	Terminal bool
	// Background takes no turn among the policy's MaxConcurrent calls. The caller
	// bounds the number of such requests.
	Background bool

	// Approve is called with [Decision.Question] when that is not empty. The
	// request runs only if it returns nil. A nil Approve refuses.
	Approve func(ctx context.Context, question string) error
	// Started, unless nil, is called once, when the first command is running.
	Started func()
	// Lowered, unless nil, is told before that if Timeout or Descriptors are more than
	// the policy allows, with the limit that holds instead.
	Lowered func(message string)
}

// check refuses what no policy could allow.
func (c *Command) check(first bool) error {
	switch {
	case c.Program == "":
		return refuse(BadRequest, "", "the command's name is empty")
	case first && c.Join != "", !first && !c.Join.valid():
		return refuse(BadRequest, string(c.Join), "each command but the first needs one of |, &&, || and ; to join it, not %q", printable.Clip(string(c.Join)))
	case c.Rule != "" && hasSpace(c.Program):
		return refuseSpace(c.Program)
	}
	if err := checkWord(c.Program); err != nil {
		return err
	}
	size := 0
	for _, arg := range c.words() {
		if err := checkWord(arg); err != nil {
			return err
		}
		// The kernel also counts each argument's pointer and NUL.
		if size += len(arg) + 9; size > maxCommandBytes {
			return refuse(BadRequest, c.Program, "the arguments of %s take more than %d MiB; pass them on stdin or in a file", printable.Clip(c.Program), maxCommandBytes>>20)
		}
	}
	return nil
}

func checkWord(word string) error {
	switch {
	case len(word) > maxArgumentBytes:
		return refuse(BadRequest, word, "an argument or variable takes %d bytes, and the kernel passes at most %d; pass it on stdin or in a file", len(word), maxArgumentBytes)
	case strings.IndexByte(word, 0) >= 0:
		return refuse(BadRequest, word, "%q contains a NUL byte, which no program can be given", printable.Clip(word))
	}
	return nil
}
