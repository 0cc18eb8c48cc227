package cgroup

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A group is the directory of a cgroup. Its files are reached by bare system
// calls: package os would register each one with the poller.
type group string

func (g group) file(name string) string { return string(g) + "/" + name }

func (g group) child(name string) group { return group(g.file(name)) }

func (g group) open(name string, flags int) (int, error) {
	fd, err := unix.Open(g.file(name), flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &os.PathError{Op: "open", Path: g.file(name), Err: err}
	}
	return fd, nil
}

func (g group) write(name, value string) error {
	fd, err := g.open(name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	if _, err = unix.Write(fd, []byte(value)); err != nil {
		err = &os.PathError{Op: "write " + value + " to", Path: g.file(name), Err: err}
	}
	return errors.Join(err, unix.Close(fd))
}

// words returns the words of a file, or none if it cannot be read: each file of
// a controller exists only where that controller does.
func (g group) words(name string) []string {
	fd, err := g.open(name, unix.O_RDONLY)
	if err != nil {
		return nil
	}
	defer func() { _ = unix.Close(fd) }()
	var text strings.Builder
	var chunk [1024]byte
	for {
		n, _ := unix.Read(fd, chunk[:])
		if n <= 0 {
			return strings.Fields(text.String())
		}
		text.Write(chunk[:n])
	}
}

// number returns the number after key in a file, the first one if key is empty,
// or else 0.
func (g group) number(name, key string) int64 {
	previous := ""
	for _, word := range g.words(name) {
		if previous == key {
			n, _ := strconv.ParseInt(word, 10, 64)
			return n
		}
		previous = word
	}
	return 0
}

func (g group) exists(name string) bool { return unix.Access(g.file(name), unix.F_OK) == nil }

func (g group) writable() bool {
	return unix.Access(string(g), unix.W_OK) == nil && unix.Access(g.file("cgroup.procs"), unix.W_OK) == nil
}

// limited reports whether any of the named files sets a limit.
func (g group) limited(names ...string) bool {
	for _, name := range names {
		if words := g.words(name); len(words) > 0 && words[0] != "max" {
			return true
		}
	}
	return false
}

func (g group) processes() []int {
	var pids []int
	for _, word := range g.words("cgroup.procs") {
		pid, _ := strconv.Atoi(word)
		pids = append(pids, pid)
	}
	return pids
}

func (g group) add(pid int) error { return g.write("cgroup.procs", strconv.Itoa(pid)) }
