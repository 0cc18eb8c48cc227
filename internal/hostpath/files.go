package hostpath

import (
	"errors"
	"io"
	"os"
)

// ReadAtMost returns the start of a file, which may be a pipe or have no end.
func ReadAtMost(path string, size int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, size))
}

// Create writes a file, with further flags for os.OpenFile, and leaves none if that fails.
func Create(path string, flags int, mode os.FileMode, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flags, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}
