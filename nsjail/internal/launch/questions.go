package launch

import (
	"os"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

type answer struct {
	plan.Message
	attached []int
}

// Socket has init make a socket in the sandbox's network.
func (i *Init) Socket(family, kind, protocol int) (int, error) {
	fds, err := i.ask(&plan.Message{Kind: plan.OpenSocket, Number: uint64(family | kind<<16 | protocol<<32)}, nil, nil)
	if err != nil {
		return -1, err
	}
	return fds[0], nil
}

// Extend has init add to the view of the running command.
func (i *Init) Extend(more *plan.Plan, attached ...int) error {
	_, err := i.ask(&plan.Message{Kind: plan.Extend}, more, attached)
	return err
}

func (i *Init) ask(question *plan.Message, more *plan.Plan, attached []int) (_ []int, err error) {
	i.asking.Lock()
	defer i.asking.Unlock()
	i.mu.Lock()
	sent := !i.released && plan.Send(i.control, question) == nil && (more == nil || plan.Send(i.control, more, attached...) == nil)
	i.mu.Unlock()

	var reply answer
	if i.answers == nil {
		if sent {
			reply.Message, reply.attached, err = i.receive()
		}
		if err != nil || !sent {
			return nil, ErrDead
		}
	} else if sent {
		reply = <-i.answers
	}
	switch {
	case reply.Kind != plan.Answer:
		return nil, os.ErrProcessDone
	case reply.Failure != plan.Failure{}:
		return nil, &reply.Failure
	}
	return reply.attached, nil
}
