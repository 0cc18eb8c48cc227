package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/live"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

const (
	// stopGrace is how long a command has to end by itself.
	stopGrace      = 2 * time.Second
	recentRefusals = 20
)

// A running command is what ps, grant, stop and watch talk to.
type running struct {
	live.Server
	cmd       *nsjail.Cmd
	call      profiles.Call
	journal   *runJournal
	usesSaved bool
	started   time.Time
	ended     chan struct{}
	stopped   atomic.Bool

	mu    sync.Mutex
	grant profiles.Grant
}

func newRunning(cmd *nsjail.Cmd, adviser profiles.Adviser, call profiles.Call) *running {
	r := &running{cmd: cmd, call: call, grant: adviser.Grant, usesSaved: adviser.Remember != "", started: time.Now(), ended: make(chan struct{})}
	if r.ID = live.NewID(); r.grant.Ask {
		cmd.Ask = r.Ask
		r.Answered = func(host string, answer live.Answer) { _ = r.journal.event("answer", string(answer)+" "+host, nil) }
	}
	return r
}

// words returns the command without any credential that the shell put in it.
func (r *running) words() []string {
	words := slices.Clone(r.cmd.Args)
	for _, credential := range r.cmd.Credentials {
		for i := range words {
			words[i] = strings.ReplaceAll(words[i], credential.Value, "$"+credential.Name)
		}
	}
	return words
}

func (r *running) dir() string { return hostpath.Real(cmp.Or(r.cmd.Dir, ".")) }

func (r *running) Status() live.Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := live.Status{
		PID: os.Getpid(), Started: r.started, Command: r.words(), Project: cmp.Or(r.call.Project, r.dir()),
		UsesSaved: r.usesSaved, Grants: spellAll(r.grant), Refusals: []live.Refusal{},
	}
	refusals := r.cmd.Refusals(r.adviseLive)
	for _, d := range refusals[max(0, len(refusals)-recentRefusals):] {
		status.Refusals = append(status.Refusals, live.Refusal{Kind: string(d.Kind), Target: d.Target, Hint: d.Hint, Guess: d.Guess})
	}
	return status
}

func (r *running) adviseLive(want nsjail.Want) string {
	if flag := map[denial.Access]string{denial.Read: "--ro", denial.Write: "--rw", denial.Host: "--allow-host"}[want.Access]; flag != "" && want.Value != "" {
		return fmt.Sprintf("allow it with: spawnguard grant %s %s %s", r.ID, flag, printable.Word(want.Value))
	}
	return r.cmd.Advise(want)
}

// spellAll lets a set-up's name stand for what it grants.
func spellAll(grant profiles.Grant) []string {
	spelled := []string{}
	for _, entry := range profiles.Entries(grant) {
		if name, isSetup := strings.CutPrefix(entry.Origin, "the set-up "); isSetup {
			entry = profiles.Entry{Flag: "--with", Value: name}
		}
		if flag := spell(withoutSecret(entry)); !slices.Contains(spelled, flag) {
			spelled = append(spelled, flag)
		}
	}
	return spelled
}

func (r *running) Grant(text []byte) (notes []string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	more, err := profiles.ParseGrant("the grant", text, "/")
	if err != nil {
		return nil, err
	}
	// Recorded first, so that no grant takes effect without its record.
	detail := strings.Join(spellAll(more), " ")
	if err := r.journal.event("grant", detail, nil); err != nil {
		return nil, err
	}
	extension, err := profiles.Extend(r.grant, more, r.call)
	if err == nil {
		notes, err = r.cmd.Extend(extension)
	}
	if err != nil {
		_ = r.journal.event("grant", detail, err)
		return notes, err
	}
	if r.grant.Net == profiles.HostNetwork {
		more.AllowedHosts = nil
	}
	r.grant = profiles.Merge(r.grant, more)
	return notes, nil
}

func (r *running) Stop() {
	r.stopped.Store(true)
	_ = r.journal.event("stop", "", nil)
	_ = r.cmd.Signal(unix.SIGTERM)
	select {
	case <-r.ended:
	case <-time.After(stopGrace):
		_ = r.cmd.Signal(unix.SIGKILL)
		<-r.ended
	}
}
