package child

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// What needs namespaces is tested through package launch.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newTree returns a root with links that try to leave it, and the directory around it.
func newTree(t *testing.T, followsLinks bool) (tree, string) {
	around := must(filepath.EvalSymlinks(t.TempDir()))
	must(0, os.MkdirAll(around+"/root/dir", 0o755))
	must(0, os.WriteFile(around+"/root/file", nil, 0o644))
	for name, text := range map[string]string{"relative": "dir", "absolute": "/dir", "up": "../../..", "out": around, "loop": "loop"} {
		must(0, os.Symlink(text, around+"/root/"+name))
	}
	fd := must(unix.Open(around+"/root", unix.O_PATH|unix.O_CLOEXEC, 0))
	t.Cleanup(func() { kernel.CloseAll(fd) })
	return tree{fd: fd, followsLinks: followsLinks}, around
}

func TestTargetsStayInTheRoot(t *testing.T) {
	// With links followed, where the directory is made; "" for nowhere.
	for target, followed := range map[string]string{
		"/relative/new": "/dir/new", "/absolute/a/new": "/dir/a/new", "/up/new": "/new", "/up/relative/../new": "/new",
		"/out/new": "", "/loop/new": "", "/file/new": "",
	} {
		for _, followsLinks := range []bool{true, false} {
			root, around := newTree(t, followsLinks)
			want, got := "", ""
			if followsLinks && followed != "" {
				want = around + "/root" + followed
			}
			fd, err := root.openTarget(&plan.Mount{Target: target}, unix.S_IFDIR|0o755)
			if err == nil {
				got = must(os.Readlink(kernel.DescriptorPath(fd)))
				kernel.CloseAll(fd)
			}
			if beside := must(os.ReadDir(around)); got != want || len(beside) != 1 {
				t.Errorf("%s, following links %v: opened %q (%v), want %q; beside the root: %v", target, followsLinks, got, err, want, beside)
			}
		}
	}
}

func TestWalkingAgreesWithOpenat2(t *testing.T) {
	root, _ := newTree(t, false)
	for _, name := range []string{"/", "/dir", "/file", "/absent", "/file/below", "/relative", "/relative/.", "/out/root", "/loop"} {
		for _, flags := range []int{0, unix.O_NOFOLLOW} {
			opened, openErr := root.open(name, flags)
			walked, walkErr := root.walk(name, flags)
			if (openErr == nil) != (walkErr == nil) || openErr == nil && !sameFile(opened, walked) {
				t.Errorf("%s, flags %#x: openat2 gives %v, and walking %v", name, flags, openErr, walkErr)
			}
			kernel.CloseAll(opened, walked)
		}
	}
}

func TestOnlyALaidOutRootReplacesAFile(t *testing.T) {
	for want, handover := range map[string]*plan.Handover{"": nil, "new": {}} {
		root, around := newTree(t, false)
		s := sandbox{root: root, plan: plan.Plan{Handover: handover}}
		must(0, s.apply(&plan.Mount{Kind: plan.File, Target: "/file", Source: "new"}))
		if got := string(must(os.ReadFile(around + "/root/file"))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		_ = s.apply(&plan.Mount{Kind: plan.File, Target: "/dir/../loop", Source: "new"})
		if text, err := os.Readlink(around + "/root/loop"); text != "loop" {
			t.Errorf("a link was written through: %q, %v", text, err)
		}
	}
}

func TestAFailureKeepsItsInnermostStep(t *testing.T) {
	got := describe(noNamespaces{mountError{failedOn("mount", "/a", failedOn(plan.StepOpenSource, "/b", unix.ENOENT)), 2}})
	want := plan.Failure{Text: got.Failure.Text, Step: plan.StepOpenSource, Subject: "/b", Mount: 3, Errno: unix.ENOENT}
	if got.Kind != plan.NoNamespaces || got.Failure != want {
		t.Errorf("got %+v", got)
	}
}
