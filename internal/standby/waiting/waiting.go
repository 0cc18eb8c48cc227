// Package waiting holds a standby back until its parent has died. It imports only
// syscall, and so is initialised before every package that imports os: a program's
// own packages then run again only if the job has to be done.
package waiting

import "syscall"

// JobVariable names the job in a standby's environment.
const JobVariable = "_SPAWNGUARD_STANDBY"

// InputFD is where a standby reads its order.
const InputFD = 3

// Input is the order, in a standby.
var Input []byte

func init() {
	if _, isStandby := syscall.Getenv(JobVariable); !isStandby {
		return
	}
	// The parent never closes its end, so the end of the input is its death.
	for {
		if len(Input) == cap(Input) { // append would take five times the memory, in small steps
			Input = append(make([]byte, 0, 2*len(Input)+16<<10), Input...)
		}
		n, err := syscall.Read(InputFD, Input[len(Input):cap(Input)])
		if n <= 0 && err != syscall.EINTR {
			return
		}
		Input = Input[:len(Input)+max(n, 0)]
	}
}
