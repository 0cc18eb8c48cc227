package launch

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// MapIDs makes ids in init's user namespace mean what they do outside: all of
// them if the caller may, so that files keep their owners, or else its own.
func (i *Init) MapIDs(p *plan.Plan) error {
	if !MaySwitchUser() {
		p.UIDMap, p.GIDMap = identity(os.Geteuid()), identity(os.Getegid())
		return nil
	}
	maps, err := ownMaps()
	if err == nil {
		err = writeMaps(i.Pid(), maps)
	}
	if err == nil {
		return nil
	}
	// The maps of an init that has already failed cannot be written, and it knows why.
	i.Abort()
	if failure := i.readFailure(); failure != nil {
		err = failure
	}
	return &NamespaceError{err}
}

// MaySwitchUser reports whether this process can run commands as others.
func MaySwitchUser() bool {
	return os.Geteuid() == 0 && script.HasCapability(unix.CAP_SETUID) && script.HasCapability(unix.CAP_SETGID)
}

func identity(id int) string { return strconv.Itoa(id) + " " + strconv.Itoa(id) + " 1" }

var mapFiles = [2]string{"uid_map", "gid_map"}

// ownMaps returns maps that take each id of this user namespace to itself.
var ownMaps = sync.OnceValues(func() (maps [2]string, err error) {
	for i, name := range mapFiles {
		own, err := os.ReadFile("/proc/self/" + name)
		if err != nil {
			return maps, err
		}
		for line := range strings.Lines(string(own)) {
			fields := strings.Fields(line)
			maps[i] += fields[0] + " " + fields[0] + " " + fields[2] + "\n"
		}
	}
	return maps, nil
})

func writeMaps(pid int, maps [2]string) error {
	for i, name := range mapFiles {
		fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			_, err = unix.Write(fd, []byte(maps[i]))
			CloseAll(fd)
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", name, err)
		}
	}
	return nil
}

// rootlessNamespace returns a user namespace that has every id but 0.
var rootlessNamespace = sync.OnceValues(func() (int, error) {
	// The process need only have existed: its namespace can be reached until it
	// is reaped.
	var calls script.Script
	calls.Call("exit", unix.SYS_EXIT_GROUP)
	process, err := calls.Start(unix.CLONE_NEWUSER | unix.CLONE_FILES)
	if err != nil {
		return -1, err
	}
	defer reap(process)
	const allButRoot = "1 1 4294967294"
	if err := writeMaps(process.Pid, [2]string{allButRoot, allButRoot}); err != nil {
		return -1, err
	}
	return unix.Open("/proc/"+strconv.Itoa(process.Pid)+"/ns/user", unix.O_CLOEXEC, 0)
})

// DisownedMount returns a detached, read-only mount of dir in which root owns
// nothing, so that uid 0 reads only what everyone can. It takes real root, and a
// filesystem that supports idmapped mounts.
func DisownedMount(dir string) (int, error) {
	namespace, err := rootlessNamespace()
	if err != nil {
		return -1, err
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return -1, err
	}
	err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{
		Attr_set:  unix.MOUNT_ATTR_IDMAP | unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV,
		Userns_fd: uint64(namespace),
		// The copy of a shared mount would pass what is mounted on it to the host.
		Propagation: unix.MS_PRIVATE,
	})
	if err != nil {
		CloseAll(tree)
		return -1, err
	}
	return tree, nil
}
