package stage

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/standby"
	"github.com/spawnguard/spawnguard/internal/wire"
)

var discardJob standby.Job[string]

func init() { discardJob = standby.Define("discard", wire.Text, discard) }

// discard keeps at it while the sandbox, which is being killed, may still write.
func discard(dir string) {
	for range 50 {
		if hostpath.RemoveAll(dir) == nil {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// Temporary makes an empty stage that can be shown but not applied. It is deleted
// by remove, or when this process is killed.
func Temporary() (dir string, remove func() error, first error) {
	for _, parent := range []string{os.TempDir(), "/var/tmp", "/dev/shm"} {
		dir, err := temporaryIn(parent)
		if err == nil {
			dismiss := discardJob.Start(standby.Order[string]{Argument: dir})
			return dir, func() error { defer dismiss(); return hostpath.RemoveAll(dir) }, nil
		}
		first = cmp.Or(first, err)
	}
	return "", nil, fmt.Errorf("a temporary stage in $TMPDIR: %w", first)
}

func temporaryIn(parent string) (string, error) {
	parent, err := resolve(parent)
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, "spawnguard-stage-")
	if err != nil {
		return "", err
	}
	s := Stage{dir: dir, manifest: manifest{Temporary: true}}
	if err := cmp.Or(checkFilesystem(dir), s.save()); err != nil {
		return "", errors.Join(err, hostpath.RemoveAll(dir))
	}
	return dir, nil
}
