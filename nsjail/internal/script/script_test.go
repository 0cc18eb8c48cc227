package script

import (
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A trial is a script that reports to one end of a socket, and the test's end.
type trial struct {
	Script
	ours *os.File
}

func newTrial(t *testing.T) *trial {
	pair := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	c := &trial{Script{ReportFD: pair[1]}, os.NewFile(uintptr(pair[0]), "ours")}
	t.Cleanup(func() { _ = c.ours.Close() })
	c.Call("close the test's end", unix.SYS_CLOSE, Arg(pair[0]))
	return c
}

func say(s *Script, text string) {
	s.Call("say", unix.SYS_WRITE, Arg(s.ReportFD), s.String(text), Arg(len(text)))
}

func exit(s *Script, status Arg) { s.Call("exit", unix.SYS_EXIT_GROUP, status) }

// run sends input, and returns all that the script wrote and how it ended.
func (c *trial) run(input []byte) (string, unix.WaitStatus) {
	process := must(c.Start(0))
	defer process.Done()
	_ = unix.Close(c.ReportFD)
	_, _ = c.ours.Write(input) // the script may have ended
	_ = unix.Shutdown(int(c.ours.Fd()), unix.SHUT_WR)
	output := must(io.ReadAll(c.ours))
	var status unix.WaitStatus
	must(unix.Wait4(process.Pid, &status, 0, nil))
	return string(output), status
}

func TestFlow(t *testing.T) {
	succeed := func(s *Script) { s.Call("zero", unix.SYS_SCHED_YIELD) }
	positive := func(s *Script) { s.Call("positive", unix.SYS_GETPID) }
	fail := func(s *Script) { s.Call("fail", unix.SYS_CLOSE, -1) }
	branch := func(s *Script) func() { return func() { say(s, "branch"); exit(s, 7) } }
	for name, c := range map[string]struct {
		add  func(s *Script)
		want string
	}{
		"in order":     {func(s *Script) { say(s, "a"); say(s, "b") }, "abrest"},
		"tolerated":    {func(s *Script) { s.Try(unix.EBADF, "try", unix.SYS_CLOSE, -1) }, "rest"},
		"ignored":      {func(s *Script) { fail(s); s.IgnoreError() }, "rest"},
		"zero":         {func(s *Script) { succeed(s); s.IfZero(branch(s)) }, "branch"},
		"not zero":     {func(s *Script) { positive(s); s.IfZero(branch(s)) }, "rest"},
		"positive":     {func(s *Script) { positive(s); s.IfPositive(branch(s)) }, "branch"},
		"not positive": {func(s *Script) { succeed(s); s.IfPositive(branch(s)) }, "rest"},
		"error":        {func(s *Script) { fail(s); s.IfError(branch(s)) }, "branch"},
		"no error":     {func(s *Script) { succeed(s); s.IfError(branch(s)) }, "rest"},
		"longer than a page": {func(s *Script) {
			for range 1000 {
				positive(s)
			}
		}, "rest"},
		"a result as an argument": {func(s *Script) {
			s.Call("copy", unix.SYS_DUP, Arg(s.ReportFD))
			copied := s.Last()
			s.Call("say", unix.SYS_WRITE, 0, s.String("copy"), 4)
			s.Store(copied, s.Last().Argument(0))
		}, "copyrest"},
	} {
		s := newTrial(t)
		c.add(&s.Script)
		say(&s.Script, "rest")
		exit(&s.Script, 7)
		if got, status := s.run(nil); got != c.want || status.ExitStatus() != 7 {
			t.Errorf("%s: got %q and status %#x, want %q", name, got, status, c.want)
		}
	}
}

func TestAFailureIsNamedAndEndsTheScript(t *testing.T) {
	long := strings.Repeat("n", 2*FailureSize)
	for name, want := range map[string]string{"close nothing": "close nothing", long: long[:FailureSize-8]} {
		s := newTrial(t)
		s.Try(unix.ENOENT, name, unix.SYS_CLOSE, -1)
		say(&s.Script, "went on")
		got, status := s.run(nil)
		if len(got) != FailureSize || status.ExitStatus() <= 0 {
			t.Fatalf("got %q and status %#x", got, status)
		}
		if failure := *ParseFailure([FailureSize]byte([]byte(got))); failure != (Failure{want, unix.EBADF}) {
			t.Errorf("got %v", failure)
		}
	}
}

func TestExecuteWithSignalsBlocked(t *testing.T) {
	s := newTrial(t)
	s.Call("redirect", unix.SYS_DUP3, Arg(s.ReportFD), 1)
	s.Call("signal itself", unix.SYS_GETPID)
	self := s.Last()
	s.Call("signal itself", unix.SYS_KILL, 0, Arg(unix.SIGTERM))
	s.Store(self, s.Last().Argument(0))
	s.Call("execute", unix.SYS_EXECVE, s.String("/usr/bin/env"), s.Strings([]string{"env", "B=", "C=é"}), s.Strings([]string{"A=1"}))
	if got, status := s.run(nil); got != "A=1\nB=\nC=é\n" || status != 0 {
		t.Errorf("got %q and status %#x", got, status)
	}
}

func TestAContinuationCutAnywhereRunsNoCallThatIsCut(t *testing.T) {
	buffer := make([]byte, 4096)
	for cut, whole := 0, false; !whole; cut += 8 {
		clear(buffer)
		s := newTrial(t)
		s.Jump(s.Await(s.ReportFD, buffer))
		rest := &Script{ReportFD: s.ReportFD}
		say(rest, "the whole text")
		exit(rest, 7)
		message := rest.Continuation(Address(buffer))
		whole = cut == len(message)
		got, status := s.run(message[:cut])
		said := got == "the whole text"
		if whole && (!said || status.ExitStatus() != 7) || !said && strings.Contains(got, "the") {
			t.Errorf("cut at %d of %d: got %q and status %#x", cut, len(message), got, status)
		}
	}
}
