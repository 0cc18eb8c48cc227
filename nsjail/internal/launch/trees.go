package launch

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// Nobody is the user and group who own root's files in a [LentMount].
const Nobody = 65534

var (
	withoutRoot  = sync.OnceValues(func() (int, error) { return namespaceMapping("1 1 4294967294") })
	rootAsNobody = sync.OnceValues(func() (int, error) {
		return namespaceMapping("0 65534 1\n1 1 65533\n65534 0 1\n65535 65535 4294901760")
	})
)

func namespaceMapping(ids string) (int, error) {
	// The process need only have existed: its namespace can be reached until it
	// is reaped.
	var calls script.Script
	calls.Call("exit", unix.SYS_EXIT_GROUP)
	process, err := calls.Start(unix.CLONE_NEWUSER | unix.CLONE_FILES)
	if err != nil {
		return -1, err
	}
	defer reap(process)
	if err := writeMaps(process.Pid, [2]string{ids, ids}); err != nil {
		return -1, err
	}
	return unix.Open("/proc/"+strconv.Itoa(process.Pid)+"/ns/user", unix.O_CLOEXEC, 0)
}

// DisownedMount returns a detached, read-only mount of dir in which root owns
// nothing, so that uid 0 reads only what everyone can. It takes real root, and a
// filesystem that supports idmapped mounts.
func DisownedMount(dir string) (int, error) {
	return mappedMount(dir, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV, withoutRoot)
}

// LentMount is like that, but what is root's on disk is [Nobody]'s in it.
func LentMount(name string, attr uint64) (int, error) { return mappedMount(name, attr, rootAsNobody) }

func mappedMount(name string, attr uint64, mapping func() (int, error)) (int, error) {
	namespace, err := mapping()
	if err != nil {
		return -1, err
	}
	source, err := unix.Openat2(unix.AT_FDCWD, name, &byNoLink)
	if err != nil {
		return -1, err
	}
	defer kernel.CloseAll(source)
	tree, err := unix.OpenTree(source, "", wholeTree|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return -1, err
	}
	// The copy of a shared mount would pass what is mounted on it to the host.
	change := unix.MountAttr{Attr_set: attr | unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace), Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(tree, "", wholeTree, &change); err != nil {
		kernel.CloseAll(tree)
		return -1, err
	}
	return tree, nil
}

const wholeTree = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE

// byNoLink is for a path that was resolved, and in which a command may since have
// planted one.
var byNoLink = unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}

// DetachedMount returns a mount of a path of the host, for an init that has left
// the host behind. Making one takes a namespace, so another process does that.
func DetachedMount(name string, attr uint64) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer kernel.CloseAll(pair[0])
	// With all else closed, what it opens gets the numbers 1 and 2.
	const socket, source, tree, step = 0, 1, 2, "copy its mount"
	calls := script.Script{ReportFD: socket}
	calls.Call(step, unix.SYS_DUP3, script.Arg(pair[1]), socket)
	calls.Call(step, unix.SYS_CLOSE_RANGE, 1, 1<<31-1)
	calls.Call(step, unix.SYS_OPENAT2, unix.AT_FDCWD, calls.String(name), script.Value(&calls, byNoLink), unix.SizeofOpenHow)
	calls.Call(step, unix.SYS_OPEN_TREE, source, calls.String(""), wholeTree|unix.OPEN_TREE_CLONE)
	calls.Call(step, unix.SYS_MOUNT_SETATTR, tree, calls.String(""), wholeTree,
		script.Value(&calls, unix.MountAttr{Attr_set: attr, Propagation: unix.MS_PRIVATE}), unix.MOUNT_ATTR_SIZE_VER0)
	var record [script.FailureSize]byte
	rights := unix.UnixRights(tree)
	calls.Call(step, unix.SYS_SENDMSG, socket, calls.Words(0, 0, calls.Words(calls.Bytes(record[:]), script.FailureSize), 1, calls.Bytes(rights), script.Arg(len(rights)), 0))
	calls.Call("exit", unix.SYS_EXIT_GROUP)

	flags := uint64(unix.CLONE_NEWNS)
	if !script.HasCapability(unix.CAP_SYS_ADMIN) {
		flags |= unix.CLONE_NEWUSER
	}
	process, err := calls.Start(flags)
	if kernel.CloseAll(pair[1]); err != nil {
		return -1, err
	}
	defer reap(process)
	switch attached, err := plan.ReceiveBytes(pair[0], record[:]); {
	case err != nil:
		return -1, err
	case len(attached) == 0:
		return -1, script.ParseFailure(record)
	default:
		return attached[0], nil
	}
}
