package confinement

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// statusRefused tells a probe whose action failed from one that never ran.
const statusRefused = 42

// probe is this test binary as the confined command. It tries one action.
func probe(action, target string) {
	if err := actions[action](target); err != nil {
		fmt.Println(err)
		os.Exit(statusRefused)
	}
	os.Exit(0)
}

func opens(flag int) func(string) error {
	return func(path string) error {
		_, err := os.OpenFile(os.ExpandEnv(path), flag, 0o644)
		return err
	}
}

func dials(network string) func(string) error {
	return func(address string) error {
		conn, err := net.Dial(network, address)
		if err != nil {
			return err
		}
		// A datagram only counts as delivered once it is answered.
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		if _, err := conn.Write([]byte("?")); err != nil {
			return err
		}
		_, err = conn.Read(make([]byte, 1))
		return err
	}
}

func onProcess(act func(pid int) error) func(string) error {
	return func(target string) error {
		pid, err := strconv.Atoi(target)
		if err != nil {
			pid = os.Getppid()
		}
		return act(pid)
	}
}

// runs reports whether a program could be started, whatever it then does.
func runs(path string, attr *syscall.SysProcAttr) error {
	cmd := exec.Command(path, "probe", "nothing", "")
	cmd.SysProcAttr = attr
	if err := cmd.Start(); err != nil {
		return err
	}
	_ = cmd.Wait()
	return nil
}

var actions = map[string]func(target string) error{
	"nothing":     func(string) error { return nil },
	"read":        opens(os.O_RDONLY),
	"write":       opens(os.O_WRONLY),
	"create":      opens(os.O_WRONLY | os.O_CREATE),
	"open-to-cut": opens(os.O_RDONLY | os.O_TRUNC),
	"set-pager":   func(path string) error { return os.WriteFile(path, []byte("[core]\npager = less\n"), 0o644) },
	"truncate":    func(path string) error { return os.Truncate(path, 0) },
	"chmod":       func(path string) error { return os.Chmod(path, 0o600) },
	"fchmod":      func(path string) error { return must(os.Open(path)).Chmod(0o600) },
	"remove":      os.Remove,
	"rename":      func(path string) error { return os.Rename(path, path+".moved") },
	"move-up":     func(path string) error { return os.Rename(path, "moved") },
	"link":        func(path string) error { return os.Link(path, "linked") },

	"tcp":  dials("tcp"),
	"udp":  dials("udp"),
	"unix": dials("unix"),
	"datagram-pair": func(path string) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(pair[0], []byte("?"), 0, &unix.SockaddrUnix{Name: path})
	},
	"stream-pair": func(string) error {
		_, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		return err
	},

	"signal": onProcess(func(pid int) error { return unix.Kill(pid, unix.SIGCONT) }),
	"limit": onProcess(func(pid int) error {
		return unix.Prlimit(pid, unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
	}),
	"environment-of": onProcess(func(pid int) error {
		_, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		return err
	}),
	"descriptors-of": onProcess(func(pid int) error {
		_, err := os.Readlink(fmt.Sprintf("/proc/%d/fd/2", pid))
		return err
	}),
	"variable": func(name string) error {
		if os.Getenv(name) == "" {
			return errors.New("not set")
		}
		return nil
	},
	"descriptor": func(string) error {
		_, err := unix.Pread(leakedFD, make([]byte, 1), 0)
		return err
	},
	"capability": func(string) error {
		status, err := os.ReadFile("/proc/self/status")
		if err == nil && strings.Contains(string(status), "CapPrm:\t0000000000000000") {
			return errors.New("none")
		}
		return nil
	},
	"namespace": func(string) error {
		return runs(os.Args[0], &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER})
	},
	"keyring": func(string) error {
		_, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_PROCESS_KEYRING, true)
		return err
	},
	"many-files": func(string) error {
		_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1024, Max: 1024})
		for range 64 {
			if _, err := unix.Dup(1); err != nil {
				return err
			}
		}
		return nil
	},

	"execute": func(path string) error { return runs(path, nil) },
	"execute-copy": func(path string) error {
		program, err := os.ReadFile(os.Args[0])
		if err != nil {
			panic(err)
		}
		if path == "memfd" {
			fd, err := unix.MemfdCreate("copy", 0)
			if err != nil {
				return err
			}
			path = fmt.Sprintf("/proc/self/fd/%d", fd)
		}
		if err := os.WriteFile(os.ExpandEnv(path), program, 0o755); err != nil {
			panic(err)
		}
		return runs(os.ExpandEnv(path), nil)
	},

	// "daemonize" leaves behind a grandchild, in a session of its own, that holds
	// a lock for as long as it lives.
	"daemonize":          daemonize,
	"daemonize-and-wait": func(path string) error { return errors.Join(daemonize(path), hold("")) },
	"fork":               func(path string) error { return detach("hold", path) },
	"hold":               hold,

	"leaves-no-orphan": leavesNoOrphan,
}

// leavesNoOrphan runs a shell line, and fails if a descendant outlived it, even as a zombie.
func leavesNoOrphan(line string) error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		panic(err)
	}
	_ = exec.Command("/bin/sh", "-c", line).Run()
	if _, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil); !errors.Is(err, unix.ECHILD) {
		return errors.New("an orphan was left")
	}
	return nil
}

func detach(action, path string) error {
	cmd := exec.Command(os.Args[0], "probe", action, path)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}

func daemonize(path string) error {
	if err := detach("fork", path); err != nil {
		return err
	}
	for holder(path) == 0 {
		time.Sleep(time.Millisecond)
	}
	return nil
}

func hold(path string) error {
	if path != "" {
		fd, err := unix.Open(path, unix.O_RDWR|unix.O_CREAT, 0o644)
		if err == nil {
			err = unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
		}
		if err != nil {
			return err
		}
	}
	time.Sleep(2 * time.Minute)
	return nil
}

// holder returns the process that holds the lock on path, or 0.
func holder(path string) int {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer func() { _ = unix.Close(fd) }()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(uintptr(fd), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return int(lock.Pid)
}
