package profiles

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
)

// The names of the profiles.
const (
	Strict     = "strict"
	Standard   = "standard"
	Permissive = "permissive"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// Limits returns the limits of the named profile.
func Limits(name string) (nsjail.Limits, error) {
	switch name {
	case Strict:
		return nsjail.Limits{
			Timeout: 5 * time.Second, StdoutBytes: 1 * mib, StderrBytes: 256 * kib,
			Descriptors: 32, MemoryBytes: 128 * mib, CPUs: 0.2, Processes: 64,
		}, nil
	case Standard:
		return nsjail.Limits{
			Timeout: 30 * time.Second, StdoutBytes: 10 * mib, StderrBytes: 1 * mib,
			Descriptors: 256, MemoryBytes: 512 * mib, CPUs: 0.5, Processes: 512,
		}, nil
	case Permissive:
		return nsjail.Limits{
			Timeout: 5 * time.Minute, StdoutBytes: 100 * mib, StderrBytes: 10 * mib,
			Descriptors: 1024,
		}, nil
	}
	return nsjail.Limits{}, fmt.Errorf("unknown profile %q: use strict, standard or permissive", name)
}

// Limits returns the limits that command runs under. A profile that the policy
// names is only tightened by Timeout and MaxOutputBytes; otherwise they replace
// the defaults of the policy's source.
func (p *Policy) Limits(command Command) (nsjail.Limits, error) {
	written := nsjail.Limits{Timeout: p.Timeout, StdoutBytes: p.MaxOutputBytes, StderrBytes: p.MaxOutputBytes}
	if name := cmp.Or(command.Profile, p.Profile); name != "" {
		limits, err := Limits(name)
		return limits.Tighten(written), err
	}
	limits, err := Limits(Standard)
	if p.Source == ShellServer || p.Source == MacShell {
		limits = nsjail.Limits{
			Timeout: 30 * time.Second, StdoutBytes: 1 * mib, StderrBytes: 1 * mib,
			Descriptors: 1024, Processes: 1024,
		}
	}
	limits.Timeout = cmp.Or(written.Timeout, limits.Timeout)
	limits.StdoutBytes = cmp.Or(written.StdoutBytes, limits.StdoutBytes)
	limits.StderrBytes = cmp.Or(written.StderrBytes, limits.StderrBytes)
	return limits, err
}
