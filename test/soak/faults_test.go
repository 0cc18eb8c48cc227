package soak_test

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// inOwnNamespaces reports whether the test is in a user and a mount namespace of
// its own, where it may mount and set limits. If not, it runs it again in such.
func inOwnNamespaces(t *testing.T) bool {
	t.Helper()
	const variable = "SPAWNGUARD_TEST_OUTER_NAMESPACE"
	current, err := os.Readlink("/proc/self/ns/user")
	must(t, err)
	if outer := os.Getenv(variable); outer != "" {
		if outer == current {
			t.Fatal("still in the outer user namespace")
		}
		return true
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), variable+"="+current)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if result := testbed.Run(t, cmd); result.Status != 0 || !strings.Contains(result.Stdout, "--- PASS: "+t.Name()) {
		t.Errorf("%s%s", result.Stdout, result.Stderr)
	}
	return false
}

func TestAFullDisk(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	site, disk := mcptest.NewSite(t), t.TempDir()
	must(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=256k"))
	t.Cleanup(func() { must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	site.Journal = disk + "/journal"
	server := mcptest.Start(t, site.Server(site.Policy(t, object{"commands": object{"sh": object{"effect": "write"}}})))
	// The record of this call is longer than what is left of the journal's last page.
	padding := slices.Repeat([]string{strings.Repeat("p", 200)}, 25)
	count := func() mcptest.Result {
		return server.Call("guard_exec", guarded(append([]string{"sh", "-c", "printf x >> runs"}, padding...)...))
	}
	if result := count(); result.IsError {
		t.Fatal(result)
	}
	if err := os.WriteFile(disk+"/filler", make([]byte, 256<<10), 0o644); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	for range 3 {
		if result := count(); !result.IsError || !strings.Contains(result.Text(), "no space left") || !strings.Contains(result.Text(), site.Journal) {
			t.Errorf("on a full disk: %v", result)
		}
	}
	must(t, os.Remove(disk+"/filler"))
	if result := count(); result.IsError {
		t.Errorf("with room again: %v", result)
	}
	if runs, _ := os.ReadFile(site.Root + "/runs"); string(runs) != "xx" || len(site.Records(t)) != 4 {
		t.Errorf("%d runs, %d records", len(runs), len(site.Records(t)))
	}
}

func TestAnEditOnAFullDiskLosesNothing(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	site := mcptest.NewSite(t)
	must(t, syscall.Mount("tmpfs", site.Root, "tmpfs", 0, "size=64k"))
	t.Cleanup(func() { must(t, syscall.Unmount(site.Root, syscall.MNT_DETACH)) })
	testbed.WriteFile(t, site.Root+"/f", "one two", 0o644)
	server := mcptest.Start(t, site.Server("--tools=agent", "--allow-write=sh"))
	result := server.Call("edit", object{"action": "replace", "path": "f", "oldText": "one", "newText": strings.Repeat("x", 128<<10)})
	if kept, _ := os.ReadFile(site.Root + "/f"); !result.IsError || !strings.Contains(result.Text(), "No space left") || string(kept) != "one two" {
		t.Errorf("the file has %.20q after %v", kept, result)
	}
}

func TestTheNamespaceLimit(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	site := mcptest.NewSite(t)
	server := mcptest.Start(t, site.Server("--allow", "echo"))
	// Each user namespace has its own copy of these files.
	for _, limit := range []string{"max_user_namespaces", "max_mnt_namespaces", "max_net_namespaces", "max_pid_namespaces"} {
		echo := func() mcptest.Result {
			result := server.Call("guard_exec", guarded("echo", "hi"))
			if f := result.Fields(); !result.IsError && (f.Stdout != "hi\n" || f.Sandbox.Missing["namespaces"] != "") {
				t.Fatalf("%s: the sandbox became weaker: %v", limit, result)
			}
			return result
		}
		if result := echo(); result.IsError {
			t.Fatal(result)
		}
		must(t, os.WriteFile("/proc/sys/user/"+limit, []byte("0"), 0))
		var result mcptest.Result
		mcptest.Eventually(t, "the sandboxes kept ready are used up", func() bool {
			result = echo()
			return result.IsError
		})
		if !strings.Contains(result.Text(), "_namespaces") {
			t.Errorf("%s: the error names no limit: %v", limit, result)
		}
		must(t, os.WriteFile("/proc/sys/user/"+limit, []byte("1000"), 0))
		if result := echo(); result.IsError {
			t.Errorf("%s: the server has not recovered: %v", limit, result)
		}
	}
	site.Records(t)
}
