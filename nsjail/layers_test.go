package nsjail

import (
	"context"
	"os"
	"strings"
	"testing"
)

// The kernel treats a ruleset of ABI 1 as that ABI's kernels do.
func TestFilesMoveBetweenDirectoriesOnLandlocksFirstABI(t *testing.T) {
	real := landlockABI
	landlockABI = func() (int, error) { return 1, nil }
	defer func() { landlockABI = real }()
	link := func(require ...Layer) (*Report, error) {
		cmd := Command(context.Background(), "sh", "-c", "mkdir d && touch f && ln f d/f && ! touch /usr/f")
		cmd.Dir, cmd.Require, cmd.Env = t.TempDir(), require, []string{"PATH=" + os.Getenv("PATH")}
		err := cmd.Run()
		return cmd.Report(), err
	}
	if report, err := link(Namespaces, Landlock); err == nil || report == nil {
		t.Fatalf("with that ruleset: %v, %+v", err, report)
	}
	if report, err := link(Namespaces); err != nil || !strings.Contains(report.Missing["landlock"], "5.19") {
		t.Errorf("%v, %+v", err, report)
	}
}
