package guard

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// terminalEnv keeps colours and pagers away from a reader that is no person.
var terminalEnv = [...]string{"TERM=dumb", "PAGER=cat", "GIT_PAGER=cat"}

// A terminal is what the commands of a request see as theirs. The runner relays it
// to the one that it makes inside each sandbox.
type terminal struct {
	master, slave *os.File
	shown, closed chan struct{}
	// startTyping waits for a command: until then, both terminals would echo.
	startTyping func()
}

func openTerminal(keyboard io.Reader, screen io.Writer) (*terminal, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	_ = pty.Setsize(master, &pty.Winsize{Rows: 40, Cols: 160})
	if settings, err := unix.IoctlGetTermios(int(slave.Fd()), unix.TCGETS); err == nil {
		settings.Oflag &^= unix.ONLCR // lines end as in a file
		_ = unix.IoctlSetTermios(int(slave.Fd()), unix.TCSETS, settings)
	}
	t := &terminal{master: master, slave: slave, shown: make(chan struct{}), closed: make(chan struct{})}
	t.startTyping = sync.OnceFunc(func() { go t.typeIn(keyboard) })
	go func() {
		defer close(t.shown)
		_, _ = io.Copy(screen, master) // it ends in EIO, when the slave is closed
	}()
	return t, nil
}

// typeIn follows the input with Ctrl-D, again and again: each ends only one read.
func (t *terminal) typeIn(keyboard io.Reader) {
	if keyboard != nil {
		_, _ = io.Copy(t.master, keyboard) // commands need not read it all
	}
	for {
		select {
		case <-t.closed:
			return
		case <-time.After(100 * time.Millisecond):
			_, _ = t.master.Write([]byte{4})
		}
	}
}

// close returns when all output has been shown.
func (t *terminal) close() {
	close(t.closed)
	_ = t.slave.Close()
	<-t.shown
	_ = t.master.Close()
}
