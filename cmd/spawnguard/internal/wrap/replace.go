package wrap

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// Replace puts data in place of the file at path, which must still hold old, and
// returns the path of a new backup. A symlink stays one.
func Replace(path string, old, data []byte) (backup string, err error) {
	target := hostpath.Real(path)
	info, err := os.Stat(target)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", path)
	}
	if backup, err = writeBackup(path, old, info); err != nil {
		return "", fmt.Errorf("cannot back up %s: %w", path, err)
	}
	if err := swap(target, old, data, info); err != nil {
		_ = os.Remove(backup)
		return "", fmt.Errorf("%s was not replaced: %w", path, err)
	}
	return backup, nil
}

func swap(target string, old, data []byte, like fs.FileInfo) error {
	draft, err := os.CreateTemp(filepath.Dir(target), ".spawnguard-wrap-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	if err := fill(draft, data, like); err != nil {
		return err
	}
	if now, err := os.ReadFile(target); err != nil {
		return err
	} else if !bytes.Equal(now, old) {
		return errors.New("it has just changed; quit the client and try again")
	}
	return os.Rename(draft.Name(), target)
}

// writeBackup never overwrites an earlier one.
func writeBackup(path string, data []byte, like fs.FileInfo) (string, error) {
	for name, n := path+".bak", 1; ; name, n = path+".bak."+strconv.Itoa(n), n+1 {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", err
		}
		if err = fill(file, data, like); err != nil {
			_ = os.Remove(name)
		}
		return name, err
	}
}

// fill writes a new file through to the disk, gives it the owner and mode of
// another, and closes it.
func fill(file *os.File, data []byte, like fs.FileInfo) error {
	_, err := file.Write(data)
	owner := like.Sys().(*syscall.Stat_t)
	// Only root can give a file away, and only root would need to.
	_ = file.Chown(int(owner.Uid), int(owner.Gid))
	return errors.Join(err, file.Chmod(like.Mode().Perm()), file.Sync(), file.Close())
}
