package guard

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/live"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// An asking command is one whose policy has the operator asked about other hosts.
// What they allow lasts for that command.
type asking struct {
	cmd     *nsjail.Cmd
	started time.Time
}

func (a asking) Status() live.Status {
	return live.Status{Started: a.started, Command: a.cmd.Args, Project: a.cmd.Dir, Grants: []string{"--ask"}, Refusals: []live.Refusal{}}
}

func (a asking) Grant(text []byte) ([]string, error) {
	more, err := profiles.ParseGrant("the grant", text, "/")
	if err != nil {
		return nil, err
	}
	if len(profiles.Entries(more)) != len(more.AllowedHosts) {
		return nil, errors.New("a server's command can be granted only hosts while it runs; put the rest in the policy")
	}
	return a.cmd.Extend(nsjail.Extension{AllowHosts: more.AllowedHosts})
}

func (a asking) Stop() { _ = a.cmd.Signal(unix.SIGKILL) }
