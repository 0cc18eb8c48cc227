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
	// None is for a [Grant] that sets no limits but its own. No call can choose it.
	None = "none"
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

// profileLimits is [Limits] for a Grant's profile.
func profileLimits(name string) (nsjail.Limits, error) {
	if name == "" || name == None {
		return nsjail.Limits{}, nil
	}
	return Limits(name)
}

// Limits returns the limits that command runs under. Those that the policy writes
// out only tighten a profile that it names; otherwise they replace the defaults
// of its source.
func (p *Policy) Limits(command Command) (nsjail.Limits, error) {
	if _, err := p.limitsOf(p.written(command)); err != nil {
		return nsjail.Limits{}, err
	}
	g := p.Grant(command)
	return g.limits()
}

func (p *Policy) limitsOf(g Grant) (nsjail.Limits, error) {
	written := g.Limits.Tighten(nsjail.Limits{Timeout: p.Timeout, StdoutBytes: p.MaxOutputBytes, StderrBytes: p.MaxOutputBytes})
	limits, err := profileLimits(cmp.Or(g.Profile, Standard))
	if g.Profile != "" {
		return limits.Tighten(written), err
	}
	return replaceLimits(cmp.Or(p.Habits().limits, limits), written), err
}

// limits returns all that bound a command under g.
func (g *Grant) limits() (nsjail.Limits, error) {
	limits, err := profileLimits(g.Profile)
	if g.site != nil {
		limits = limits.Tighten(g.site.ceiling)
	}
	return limits.Tighten(g.Limits), err
}

func replaceLimits(l, by nsjail.Limits) nsjail.Limits {
	return nsjail.Limits{
		Timeout: cmp.Or(by.Timeout, l.Timeout), Descriptors: cmp.Or(by.Descriptors, l.Descriptors),
		StdoutBytes: cmp.Or(by.StdoutBytes, l.StdoutBytes), StderrBytes: cmp.Or(by.StderrBytes, l.StderrBytes),
		MemoryBytes: cmp.Or(by.MemoryBytes, l.MemoryBytes), CPUs: cmp.Or(by.CPUs, l.CPUs), Processes: cmp.Or(by.Processes, l.Processes),
	}
}
