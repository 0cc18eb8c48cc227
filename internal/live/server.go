package live

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// appearsAfter spares a short run the cost of listening.
const appearsAfter = 100 * time.Millisecond

// A Sandbox is what a launcher does for its owner. It is called concurrently.
type Sandbox interface {
	// Status may leave out the ID and the Questions.
	Status() Status
	// Grant applies a grant in a policy's keys, and returns what the user should know.
	Grant(text []byte) (notes []string, err error)
	// Stop returns once the command has ended.
	Stop()
}

// A Server answers for one sandbox.
type Server struct {
	ID string
	Desk
}

// Serve listens, from a moment later until end is called. A sandbox that cannot,
// as in another sandbox that has no sockets, goes unlisted.
func (s *Server) Serve(sandbox Sandbox) (end func()) {
	listening := make(chan *net.UnixListener, 1)
	timer := time.AfterFunc(appearsAfter, func() {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: prefix() + s.ID})
		for listening <- listener; err == nil; {
			if conn, acceptErr := listener.AcceptUnix(); acceptErr == nil {
				go s.handle(conn, sandbox)
			} else if errors.Is(acceptErr, net.ErrClosed) {
				return
			} else {
				time.Sleep(appearsAfter) // out of descriptors, which passes
			}
		}
	})
	return func() {
		if timer.Stop() {
			return
		}
		if listener := <-listening; listener != nil {
			_ = listener.Close()
		}
	}
}

func (s *Server) handle(conn *net.UnixConn, sandbox Sandbox) {
	defer func() { _ = conn.Close() }()
	var asked request
	var answer reply
	_, err := owner(conn)
	if err == nil {
		err = json.NewDecoder(io.LimitReader(conn, maxMessageBytes)).Decode(&asked)
	}
	switch {
	case err != nil:
	case asked.Version != protocolVersion:
		err = fmt.Errorf("sandbox %s was started by another version of spawnguard; use that one", s.ID)
	case asked.Grant != nil:
		answer.Notes, err = sandbox.Grant(asked.Grant)
	case asked.Stop:
		sandbox.Stop()
	case asked.Answer != "":
		err = s.answer(asked.Host, asked.Answer, sandbox)
	default:
		answer.Status = sandbox.Status()
		answer.Status.ID, answer.Status.Questions = s.ID, s.waiting()
	}
	if err != nil {
		answer.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(answer) // the asker may have gone
}
