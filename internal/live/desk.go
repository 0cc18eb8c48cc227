package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spawnguard/spawnguard/internal/denial"
)

// Patience is how long a connection waits for an answer.
const Patience = time.Minute

// maxQuestions keeps a command from burying one among many. Others are refused at once.
const maxQuestions = 16

// An Answer is the user's word on a host.
type Answer string

// The answers. Once is for the connections that are waiting; the others last the run.
const (
	Once    Answer = "once"
	ThisRun Answer = "run"
	No      Answer = "no"
)

// A Desk holds the questions of one sandbox. The zero Desk is ready for use.
type Desk struct {
	// Answered, if set, is told of each answer but ThisRun, which is a grant.
	Answered func(host string, answer Answer)

	mu        sync.Mutex
	questions []*question
	denied    []string
}

type question struct {
	host    string
	settled chan struct{}
	allowed bool
}

// Ask waits for the user's word on a connection to a HOST:PORT.
func (d *Desk) Ask(ctx context.Context, host string) bool {
	q := d.pose(host)
	if q == nil {
		return false
	}
	select {
	case <-q.settled:
		return q.allowed
	case <-ctx.Done():
		if errors.Is(context.Cause(ctx), denial.ErrGranted) {
			d.settle(q, true)
		}
		return false
	}
}

func (d *Desk) pose(host string) *question {
	d.mu.Lock()
	defer d.mu.Unlock()
	if q := d.find(host); q != nil || len(d.questions) == maxQuestions || slices.Contains(d.denied, host) {
		return q
	}
	q := &question{host: host, settled: make(chan struct{})}
	d.questions = append(d.questions, q)
	time.AfterFunc(Patience, func() { d.settle(q, false) })
	return q
}

func (d *Desk) find(host string) *question {
	if i := slices.IndexFunc(d.questions, func(q *question) bool { return q.host == host }); i >= 0 {
		return d.questions[i]
	}
	return nil
}

func (d *Desk) settle(q *question, allowed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := slices.Index(d.questions, q); i >= 0 {
		d.questions, q.allowed = slices.Delete(d.questions, i, i+1), allowed
		close(q.settled)
	}
}

func (d *Desk) waiting() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	hosts := []string{}
	for _, q := range d.questions {
		hosts = append(hosts, q.host)
	}
	return hosts
}

func (d *Desk) answer(host string, answer Answer, sandbox Sandbox) error {
	d.mu.Lock()
	q := d.find(host)
	if q != nil && answer == No {
		d.denied = append(d.denied, host)
	}
	d.mu.Unlock()
	switch {
	case answer == ThisRun: // which is still of use if the connection has given up
		text, _ := json.Marshal(struct {
			Hosts []string `json:"allowedHosts"`
		}{[]string{host}})
		if _, err := sandbox.Grant(text); err != nil {
			return err
		}
	case q == nil:
		return fmt.Errorf("%s no longer waits for an answer", host)
	case d.Answered != nil:
		d.Answered(host, answer)
	}
	d.settle(q, answer == Once || answer == ThisRun)
	return nil
}
