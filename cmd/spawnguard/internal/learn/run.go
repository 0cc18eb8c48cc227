package learn

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/stage"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// keptBytes is how much of the end of each stream is kept to be shown.
const keptBytes = 1 << 20

// An Outcome is how one run went.
type Outcome struct {
	Report         *nsjail.Report
	Stdout, Stderr []byte

	touched trace
	// changesDir says that the run left changes in its working directory.
	changesDir bool
	// digests are of stdout, stderr and the changes to the working directory.
	digests [3]string
}

func (o *Outcome) passed() bool { return o.Report.ExitCode == 0 }

// matches reports whether o passed and did the same as two runs with more
// granted, in whatever those agree on. Many a script ends well after a step of
// it was refused, so the status alone is not enough.
func (o *Outcome) matches(first, second *Outcome) bool {
	for i, digest := range o.digests {
		if first.digests[i] == second.digests[i] && digest != first.digests[i] {
			return false
		}
	}
	return o.passed()
}

type recording struct {
	digest hash.Hash
	tail   []byte
}

func (r *recording) Write(data []byte) (int, error) {
	r.tail = append(r.tail, data...)
	r.tail = r.tail[max(0, len(r.tail)-keptBytes):]
	return r.digest.Write(data)
}

func (l *learner) run(ctx context.Context, grants []grant, watch bool) (*Outcome, error) {
	readOnly, writable := split(grants)
	spec := l.base
	spec.ReadOnly = slices.Concat(spec.ReadOnly, readOnly)
	spec.Writable = slices.Concat(spec.Writable, writable)
	spec.Hidden = slices.Concat(spec.Hidden, l.hiddenIn(grants))
	return l.runIn(ctx, spec, watch)
}

func (l *learner) runIn(ctx context.Context, spec nsjail.Spec, watch bool) (_ *Outcome, err error) {
	args := l.Args
	if watch {
		args = slices.Concat(l.Tracee, args)
	}
	cmd := nsjail.Command(ctx, args[0], args[1:]...)
	cmd.Spec, cmd.Advise = spec, profiles.Adviser{Grant: l.Grant, Flags: true}.Advise
	stdout, stderr := &recording{digest: sha256.New()}, &recording{digest: sha256.New()}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	var remove func() error
	if cmd.Stage, remove, err = stage.Temporary(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, remove()) }()

	outcome := &Outcome{}
	if watch {
		outcome.touched, err = runWatched(cmd)
	} else {
		err = cmd.Run()
	}
	switch outcome.Report = cmd.Report(); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case !watch && (errors.Is(err, nsjail.ErrNotFound) || errors.Is(err, nsjail.ErrNotExecutable)):
		return &Outcome{Report: &nsjail.Report{ExitCode: -1}}, nil
	case outcome.Report == nil:
		return nil, err
	}
	outcome.Stdout, outcome.Stderr = stdout.tail, stderr.tail
	outcome.digests[0], outcome.digests[1] = string(stdout.digest.Sum(nil)), string(stderr.digest.Sum(nil))
	return outcome, outcome.noteChanges(cmd.Stage, l.dir)
}

func (o *Outcome) noteChanges(stageDir, dir string) error {
	review, err := stage.Read(stageDir)
	if err != nil {
		return err
	}
	digest := sha256.New()
	for _, change := range review.Changes() {
		if hostpath.Within(change.Path, dir) {
			o.changesDir = true
			var size int64
			if info, err := os.Lstat(change.Staged); err == nil && !change.IsDir {
				size = info.Size()
			}
			_, _ = fmt.Fprintln(digest, change.Kind, size, change.Path)
		}
	}
	o.digests[2] = string(digest.Sum(nil))
	return review.Close()
}

func runWatched(cmd *nsjail.Cmd) (trace, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	inside := os.NewFile(uintptr(ends[1]), "tracer")
	defer func() { _, _ = unix.Close(ends[0]), inside.Close() }()
	cmd.ExtraFiles = []*os.File{inside}
	heard := make(chan trace)
	go func() { heard <- listen(ends[0]) }()
	err = cmd.Run()
	_ = unix.Shutdown(ends[0], unix.SHUT_RDWR)
	return <-heard, err
}
