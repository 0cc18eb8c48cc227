package child

import (
	"slices"
	"sync"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// A sandbox is init's state.
type sandbox struct {
	// control is init's socket to the launcher, and launch is the command's.
	control, launch int

	plan     plan.Plan
	attached []int
	// host is where mounts come from, which once the root is built is the root.
	host, root  tree
	first       *firstProcess // only for a plan.Handover
	scratches   int           // names used by scratchName
	ruleset     int           // -1 without Landlock
	terminal    int           // the command's end of the pseudo-terminal, if planned
	parked      int           // see parkedFD
	referrals   int           // see awaitReferrals
	guarded     []guarded
	listedSizes []int64
	command     *script.Process
	buffer      []byte // where the command receives its calls

	telling sync.Mutex
	// acting is held while the watcher acts, and for good once the command ends.
	acting sync.Mutex
}

func (s *sandbox) attachment(a plan.Attachment) int { return s.attached[a-1] }

// tell sends a message to the launcher. If that has gone, the watcher sees it.
func (s *sandbox) tell(message plan.Message, attached ...int) {
	s.telling.Lock()
	defer s.telling.Unlock()
	_ = plan.Send(s.control, &message, attached...)
}

// launched reports whether the command has been sent, which shows in the buffer
// that init shares with it. A sandbox built ahead may wait long for that.
func (s *sandbox) launched() bool { return slices.Max(s.buffer[:script.FailureSize]) != 0 }
