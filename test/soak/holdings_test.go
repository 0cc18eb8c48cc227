package soak_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// holdings are what a server could leak. Goroutines are known only over HTTP.
type holdings struct {
	descriptors, goroutines, children, mounts, cgroups int
}

func (h holdings) exceed(base, allowance holdings) bool {
	return h.descriptors > base.descriptors+allowance.descriptors || h.goroutines > base.goroutines+allowance.goroutines ||
		h.children > base.children+allowance.children || h.mounts > base.mounts+allowance.mounts || h.cgroups > base.cgroups+allowance.cgroups
}

func (s *server) holdings(t *testing.T) holdings {
	t.Helper()
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.pid))
	must(t, err)
	h := holdings{descriptors: len(descriptors), children: len(s.children()), mounts: strings.Count(s.read(t, "mountinfo"), "\n")}
	if s.metrics != nil {
		h.goroutines = numberAfter(t, s.metrics(), "\ngo_goroutines")
	}
	// A sandbox's cgroup lies beside or below the server's own.
	_, own, _ := strings.Cut(s.read(t, "cgroup"), "0::")
	_ = filepath.WalkDir("/sys/fs/cgroup"+filepath.Dir(strings.TrimSpace(own)), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), "spawnguard-run-") {
			h.cgroups++
		}
		return nil
	})
	return h
}

func (s *server) residentKiB(t *testing.T) int {
	return numberAfter(t, s.read(t, "status"), "RssAnon:")
}

func (s *server) read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.pid, name))
	must(t, err)
	return string(text)
}

func numberAfter(t *testing.T, text, label string) (number int) {
	t.Helper()
	_, rest, _ := strings.Cut(text, label)
	_, err := fmt.Sscan(rest, &number)
	must(t, err)
	return number
}

// children are the server's sandboxes, be they in use, ready or not yet reaped.
func (s *server) children() []int {
	var pids []int
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", s.pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(field)
			pids = append(pids, pid)
		}
	}
	return pids
}

func (s *server) killSandbox(random *rand.Rand) bool {
	pids := s.children()
	if len(pids) == 0 {
		return false
	}
	pid := pids[random.IntN(len(pids))]
	// The handle is taken first and checked after, in case the id has been reused.
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return slices.Contains(s.children(), pid) && process.Kill() == nil
}
