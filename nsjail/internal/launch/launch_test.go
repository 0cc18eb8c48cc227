package launch

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// prepare starts an init whose root is the host's, read-only, with more mounts on it.
func prepare(t *testing.T, mounts ...plan.Mount) (*Init, error) {
	i := must(Start(Birth{Namespaces: AllNamespaces}))
	t.Cleanup(i.Release)
	root := []plan.Mount{{Source: "/", Target: "/", Attr: unix.MOUNT_ATTR_RDONLY}, {Kind: plan.Filesystem, Source: "proc", Target: "/proc"}}
	p := &plan.Plan{Namespaces: true, Mounts: append(root, mounts...)}
	must(0, i.MapIDs(p))
	_, err := i.Prepare(p, nil)
	return i, err
}

// shell starts a script, and returns its output. After that come the given descriptors.
func shell(t *testing.T, i *Init, text string, more ...int) *os.File {
	r, w, err := os.Pipe()
	must(0, err)
	t.Cleanup(func() { _ = r.Close() })
	defer w.Close()
	files := append([]int{Null, int(w.Fd()), int(w.Fd())}, more...)
	must(0, i.Exec(&Command{Path: "/bin/sh", Dir: "/", Args: []string{"sh", "-c", text}, Env: []string{"PATH=/usr/bin:/bin"}, Files: files}))
	return r
}

func exitOf(i *Init) unix.WaitStatus {
	for {
		message, err := i.Next()
		if must(0, err); message.Kind == plan.Exited {
			return unix.WaitStatus(message.Number)
		}
	}
}

func TestTheCommandGetsItsDescriptorsAndNothingOfInits(t *testing.T) {
	extra := must(os.Open("/"))
	defer extra.Close()
	i := must(prepare(t))
	output := shell(t, i, `ls /proc/$$/fd; grep -E '^(PPid|SigBlk|SigIgn|CapPrm|CapBnd|NoNewPrivs)' /proc/self/status | cut -f2 | sed 1d; echo $PPID; exit 7`, Closed, int(extra.Fd()))
	none := strings.Repeat("0", 16) + " "
	if got, want := strings.Join(strings.Fields(string(must(io.ReadAll(output)))), " "), "0 1 2 4 "+strings.Repeat(none, 4)+"1 1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if status := exitOf(i); status.ExitStatus() != 7 {
		t.Errorf("status %#x", status)
	}
}

func TestAFailedMountIsIdentified(t *testing.T) {
	_, err := prepare(t, plan.Mount{Source: "/absent", Target: "/tmp"})
	if failure, is := errors.AsType[*plan.Failure](err); !is || failure.Mount != 3 || failure.Errno != unix.ENOENT || failure.Subject != "/absent" {
		t.Errorf("got %#v", err)
	}
}

func TestAFailedStartNamesItsStep(t *testing.T) {
	for want, command := range map[script.Failure]Command{
		{Name: StepChdir, Errno: unix.ENOENT}:          {Path: "/bin/true", Dir: "/absent"},
		{Name: StepExecute, Errno: unix.EACCES}:        {Path: "/", Dir: "/"},
		{Name: StepExecute, Errno: unix.E2BIG}:         {Path: "/bin/true", Dir: "/", Args: []string{strings.Repeat("x", plan.CommandBufferSize)}},
		{Name: StepRedirect + "0", Errno: unix.ENOENT}: {Path: "/bin/true", Dir: "/", Files: []int{Null}, Redirects: []Redirect{{Path: "/absent"}}},
	} {
		if failure, is := errors.AsType[*script.Failure](must(prepare(t)).Exec(&command)); !is || *failure != want {
			t.Errorf("got %v, want %v", failure, &want)
		}
	}
}

func TestKillAndAbortEndEveryDescendant(t *testing.T) {
	for _, end := range []func(*Init){(*Init).Kill, (*Init).Abort} {
		i := must(prepare(t))
		output := shell(t, i, "setsid sleep 600 & echo; exec sleep 600")
		must(output.Read(make([]byte, 1)))
		end(i)
		if rest := must(io.ReadAll(output)); len(rest) > 0 { // it ends when nobody holds the pipe
			t.Errorf("read %q", rest)
		}
	}
}

func TestASpareIsUsedOnlyIfItSuits(t *testing.T) {
	for namespaces, suits := range map[uint64]bool{AllNamespaces: true, AllNamespaces &^ unix.CLONE_NEWNET: false, 0: false} {
		startSpare(false)
		pid := spare.Load().Pid()
		i := must(Start(Birth{Namespaces: namespaces}))
		if alive := unix.Kill(pid, 0) == nil; alive != suits || (i.Pid() == pid) != suits || spare.Load() != nil {
			t.Errorf("namespaces %#x: init is %d, and spare %d is alive: %v", namespaces, i.Pid(), pid, alive)
		}
		i.Abort()
		i.Release()
	}
}
