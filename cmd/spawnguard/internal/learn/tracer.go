package learn

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
)

// maxTouches bounds the memory that a command can make the tracer use.
const maxTouches = 500_000

// A touch is a path that the command named.
type touch struct {
	path string
	use  use // never opens or opensHow
}

// A finding is what the sandbox had at a path when it was first touched.
type finding struct {
	exists bool
	// writable is said of the path, or of its directory if it does not exist.
	writable bool
	// first marks the command's own program.
	first bool
}

type trace map[touch]finding

type notification struct{ kernel.Notification }

// listen takes a listener from ExecTraced and notes paths until socket is shut
// down. It decides nothing: every call goes on, for the sandbox to judge.
func listen(socket int) trace {
	found := trace{}
	listener, ok := receiveListener(socket)
	if !ok {
		return found
	}
	defer func() { _ = unix.Close(listener) }()
	arguments := pathArguments()
	for {
		events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}, {Fd: int32(socket)}}
		if _, err := unix.Poll(events, -1); errors.Is(err, unix.EINTR) {
			continue
		}
		if events[0].Revents&unix.POLLIN == 0 {
			return found
		}
		var n notification
		if !n.Receive(listener) {
			continue
		}
		for _, argument := range arguments {
			if argument.call == n.Call && len(found) < maxTouches {
				found.note(&n, argument)
			}
		}
		n.Continue(listener)
	}
}

func receiveListener(socket int) (fd int, ok bool) {
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, false
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return fds[0], true
		}
	}
	return 0, false
}

func (t trace) note(n *notification, argument pathArgument) {
	name := unix.ByteSliceToString(n.read(argument.index, unix.PathMax))
	if name == "" {
		return
	}
	process := "/proc/" + strconv.Itoa(int(n.Thread))
	if !path.IsAbs(name) {
		link := process + "/cwd"
		if argument.atDir && int32(n.Args[argument.index-1]) != unix.AT_FDCWD {
			link = process + "/fd/" + strconv.Itoa(int(int32(n.Args[argument.index-1])))
		}
		dir, _ := os.Readlink(link)
		if !path.IsAbs(dir) {
			return
		}
		name = dir + "/" + name
	}
	key := touch{path.Clean(name), n.use(argument)}
	t.add(key, process+"/root")
}

func (t trace) add(key touch, root string) {
	if _, known := t[key]; known {
		return
	}
	found := inspect(root, key.path)
	found.first = key.use == executes && !t.hasExecuted()
	t[key] = found
	// The kernel opens a script's interpreter by no call of the command's.
	if key.use == executes {
		if name := interpreter(key.path); path.IsAbs(name) {
			t.add(touch{path.Clean(name), reads}, root)
		}
	}
}

func (t trace) hasExecuted() bool {
	for key := range t {
		if key.use == executes {
			return true
		}
	}
	return false
}

func interpreter(script string) string {
	if info, err := os.Stat(script); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(script)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	var name string
	_, _ = fmt.Fscanf(bufio.NewReader(io.LimitReader(file, 256)), "#!%s", &name)
	return name
}

func (n *notification) use(argument pathArgument) use {
	if argument.use != opens && argument.use != opensHow {
		return argument.use
	}
	flags := n.Args[argument.index+1]
	if argument.use == opensHow {
		flags = binary.NativeEndian.Uint64(n.read(argument.index+1, 8))
	}
	if flags&unix.O_ACCMODE != unix.O_RDONLY {
		return modifies
	}
	return reads
}

// read returns what a parameter points to, with zeros for what is not mapped.
func (n *notification) read(index, size int) []byte {
	data := make([]byte, size)
	local := []unix.Iovec{{Base: &data[0]}}
	local[0].SetLen(size)
	_, _ = unix.ProcessVMReadv(int(n.Thread), local, []unix.RemoteIovec{{Base: uintptr(n.Args[index]), Len: size}}, 0)
	return data
}

func inspect(rootLink, name string) finding {
	root, err := unix.Open(rootLink, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return finding{}
	}
	defer func() { _ = unix.Close(root) }()
	for _, candidate := range []string{name, path.Dir(name)} {
		fd, err := unix.Openat2(root, candidate, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
		if err == nil {
			var mount unix.Statfs_t
			_, _ = unix.Fstatfs(fd, &mount), unix.Close(fd)
			return finding{exists: candidate == name, writable: mount.Flags&unix.ST_RDONLY == 0}
		}
	}
	return finding{}
}
