package view

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// addDevices shares each read-only, which stops chmod but not the use of a device.
func (v *View) addDevices(names []string) error {
	for _, name := range names {
		file, err := v.files.resolve(name)
		var nodes []string
		if err == nil {
			nodes, err = v.nodesAt(file)
		}
		if err != nil {
			return fmt.Errorf("device %q: %w", name, err)
		}
		if around := v.At(file.path); around.Access == Hidden {
			continue
		}
		v.add(file, ReadOnly, Named).device = true
		for _, node := range nodes {
			v.offerDescription(node)
		}
	}
	return nil
}

func (v *View) nodesAt(file resolved) (nodes []string, err error) {
	if file.mode&unix.S_IFMT == unix.S_IFCHR || file.mode&unix.S_IFMT == unix.S_IFBLK {
		nodes = append(nodes, file.path)
	} else if file.isDir() {
		entries, _ := v.files.list(file.path)
		for _, entry := range entries {
			if entry.Type()&os.ModeDevice != 0 {
				nodes = append(nodes, hostpath.Child(file.path, entry.Name()))
			}
		}
	}
	switch {
	case nodes == nil || !hostpath.Within(file.path, "/dev"):
		return nil, errors.New("not a device in /dev, or a directory of them; other files are shared read-only or writable")
	case file.path == "/dev" || hostpath.Within(file.path, "/dev/pts"):
		return nil, errors.New("that would open your other terminals to the command; name the devices that it needs")
	}
	return nodes, nil
}

// offerDescription shares what libraries read in /sys to find and identify a device:
// its own directory, its hardware's, and the links by number and by class.
func (v *View) offerDescription(node string) {
	var stat unix.Stat_t
	if unix.Stat(node, &stat) != nil {
		return
	}
	kind := "char"
	if stat.Mode&unix.S_IFMT == unix.S_IFBLK {
		kind = "block"
	}
	byNumber := fmt.Sprintf("/sys/dev/%s/%d:%d", kind, unix.Major(stat.Rdev), unix.Minor(stat.Rdev))
	own, err := v.files.resolve(byNumber)
	if err != nil {
		return
	}
	v.offer(byNumber)
	v.offer(own.path + "/device")
	if class, err := v.files.resolve(own.path + "/subsystem"); err == nil {
		v.offer(hostpath.Child(class.path, path.Base(own.path)))
	}
}

// HasDevice reports one that every sandbox has, or has its own of.
func HasDevice(name string) bool {
	return slices.Contains(devices, name) || name == "/dev/ptmx" || hostpath.Within(name, "/dev/pts")
}
