package live

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A launcher that takes longer to give its status has been suspended.
const statusTimeout = 2 * time.Second

func ids() (found []string) {
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		if _, id, ours := strings.Cut(strings.TrimSpace(line), " "+prefix()); ours {
			found = append(found, id)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// List returns the running sandboxes, oldest first.
func List() []Status {
	all := ids()
	statuses := make([]Status, len(all))
	var asking sync.WaitGroup
	for i, id := range all {
		asking.Go(func() { statuses[i], _ = status(id) })
	}
	asking.Wait()
	statuses = slices.DeleteFunc(statuses, func(s Status) bool { return s.ID == "" })
	slices.SortFunc(statuses, func(a, b Status) int { return a.Started.Compare(b.Started) })
	return statuses
}

// Find returns the one sandbox whose id starts so.
func Find(start string) (Status, error) {
	matches := slices.DeleteFunc(ids(), func(id string) bool { return start == "" || !strings.HasPrefix(id, start) })
	switch len(matches) {
	case 0:
		return Status{}, fmt.Errorf("no sandbox of yours has the id %.40q; spawnguard ps lists them", start)
	case 1:
		return status(matches[0])
	}
	return Status{}, fmt.Errorf("several ids start with %q: %s", start, strings.Join(matches, ", "))
}

func status(id string) (Status, error) {
	answer, pid, err := call(id, request{}, time.Now().Add(statusTimeout))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return Status{ID: id, PID: pid, Suspended: true, Command: []string{}, Grants: []string{}, Refusals: []Refusal{}, Questions: []string{}}, nil
	}
	answer.Status.PID = pid
	return answer.Status, err
}

// Grant applies a grant in a policy's keys, and returns what the user should know.
func (s Status) Grant(text []byte) (notes []string, err error) {
	if s.Suspended {
		return nil, fmt.Errorf("sandbox %s is suspended; continue it first, as with fg", s.ID)
	}
	answer, _, err := call(s.ID, request{Grant: text}, time.Time{})
	return answer.Notes, err
}

// Answer gives the user's word on one of the Questions.
func (s Status) Answer(host string, answer Answer) error {
	_, _, err := call(s.ID, request{Host: host, Answer: answer}, time.Now().Add(Patience))
	return err
}

// Stop returns once the command has ended.
func (s Status) Stop() error {
	if s.Suspended {
		_ = unix.Kill(s.PID, unix.SIGCONT)
	}
	_, _, err := call(s.ID, request{Stop: true}, time.Now().Add(Patience))
	if errors.Is(err, io.EOF) {
		return nil // the launcher ended with it
	}
	return err
}

func call(id string, asked request, deadline time.Time) (answer reply, pid int, err error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: prefix() + id})
	if errors.Is(err, unix.EPERM) { // Landlock's word
		return answer, 0, errStranger
	} else if err != nil {
		return answer, 0, fmt.Errorf("sandbox %s: %w", id, err)
	}
	defer func() { _ = conn.Close() }()
	// Anyone can listen under any such name.
	if pid, err = owner(conn); err != nil {
		return answer, 0, err
	}
	_ = conn.SetDeadline(deadline)
	asked.Version = protocolVersion
	if err = json.NewEncoder(conn).Encode(asked); err == nil {
		err = json.NewDecoder(io.LimitReader(conn, maxMessageBytes)).Decode(&answer)
	}
	if err != nil {
		return answer, pid, fmt.Errorf("sandbox %s: %w", id, err)
	}
	if answer.Error != "" {
		err = errors.New(answer.Error)
	}
	return answer, pid, err
}
