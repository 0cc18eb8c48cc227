package nsjail

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// waiting returns the pids of the pool's sandboxes, and whether it is at rest.
func (p *Pool) waiting() (pids []int, settled bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	settled = true
	for _, sh := range p.shelves {
		settled = settled && sh.running == 0 && sh.building == 0 && !sh.resolving
		for _, s := range sh.ready {
			pids = append(pids, s.init.Pid())
		}
	}
	return pids, settled
}

// A pooled runs scripts in one directory through a pool.
type pooled struct {
	*Pool
	t   *testing.T
	dir string
}

func newPooled(t *testing.T) pooled {
	p := pooled{NewPool(), t, t.TempDir() + "/root"}
	t.Cleanup(func() { _ = p.Close() })
	must(0, os.MkdirAll(p.dir+"/.git", 0o755))
	p.run("true")
	return p
}

func (p pooled) settle() (pids []int) {
	eventually(p.t, "the pool to settle", func() (settled bool) {
		pids, settled = p.waiting()
		return settled
	})
	return pids
}

func (p pooled) run(script string) (cmd *Cmd, builtAhead bool) {
	before, _ := p.waiting()
	cmd = Command(p.t.Context(), "sh", "-c", script)
	cmd.Dir, cmd.Pool = p.dir, p.Pool
	if err := cmd.Run(); cmd.Report() == nil {
		p.t.Fatal(err)
	}
	p.settle()
	return cmd, slices.Contains(before, cmd.Pid())
}

func TestPoolCarriesNothingOver(t *testing.T) {
	p := newPooled(t)
	ahead := 0
	for range 6 {
		cmd, builtAhead := p.run("mkdir /tmp/once ~/once /dev/shm/once && echo >> ordinary-file")
		if cmd.Report().ExitCode != 0 {
			t.Fatal("a private directory was used before")
		}
		if builtAhead {
			ahead++
		}
	}
	if ahead < 3 { // a mount elsewhere on the host rightly empties the pool
		t.Errorf("%d of 6 calls used a sandbox built ahead", ahead)
	}
}

func TestPoolNeverUsesAStaleView(t *testing.T) {
	for name, c := range map[string]struct {
		change func(dir string) error
		check  string
	}{
		"hooks created": {func(dir string) error { return os.Mkdir(dir+"/.git/hooks", 0o755) }, "! touch .git/hooks/x"},
		"nested":        {func(dir string) error { return os.MkdirAll(dir+"/a/b/.vscode", 0o755) }, "! touch a/b/.vscode/x"},
		"file created":  {func(dir string) error { return os.WriteFile(dir+"/.envrc", nil, 0o644) }, "! touch .envrc"},
		"root replaced": {func(dir string) error {
			must(0, os.Rename(dir, dir+".old"))
			return os.MkdirAll(dir+"/new", 0o755)
		}, "test -d new"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPooled(t)
			must(0, c.change(p.dir))
			if cmd, builtAhead := p.run(c.check); builtAhead || cmd.Report().ExitCode != 0 {
				t.Errorf("built ahead: %v, %+v", builtAhead, cmd.Report())
			}
		})
	}
}

func TestPoolReportsWhatAppears(t *testing.T) {
	if cmd, _ := newPooled(t).run("touch .mcp.json .git/commondir"); len(cmd.Report().Denials) != 2 {
		t.Errorf("%+v", cmd.Report())
	}
}

func TestWaitingSandboxLeavesTheHostsFilesAlone(t *testing.T) {
	p := newPooled(t)
	must(0, os.WriteFile(p.dir+"/.git/config.worktree", nil, 0o644))
	must(0, p.Close())
	must(os.Stat(p.dir + "/.git/config.worktree"))
}

func TestPoolSurvivesKilledSandboxes(t *testing.T) {
	p := newPooled(t)
	for _, pid := range p.settle() {
		must(0, syscall.Kill(pid, syscall.SIGKILL))
		_ = unix.Waitid(unix.P_PID, pid, nil, unix.WEXITED|unix.WNOWAIT, nil)
	}
	if cmd, _ := p.run("exit 3"); cmd.Report().ExitCode != 3 {
		t.Errorf("%+v", cmd.Report())
	}
}

func TestPoolIsBoundedAndShrinks(t *testing.T) {
	p := newPooled(t)
	for range maxShelves + 3 {
		p.dir = t.TempDir()
		p.run("true")
	}
	idle := func(d time.Duration) int {
		p.mu.Lock()
		for _, sh := range p.shelves {
			sh.lastUsed = time.Now().Add(-d)
		}
		p.mu.Unlock()
		p.shrink()
		return len(p.settle())
	}
	if busy, quiet, forgotten := idle(0), idle(trimAfter), idle(forgetAfter); busy == 0 || busy > maxPoolSize || quiet > busy || forgotten != 0 {
		t.Errorf("%d sandboxes, then %d, then %d", busy, quiet, forgotten)
	}
}
