package profiles

import (
	"errors"
	"fmt"
	"sync"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/seccomp"
)

// filters holds what has been compiled, by its profile's text.
var filters sync.Map

func (g *Grant) addFilter(spec *nsjail.Spec) (err error) {
	if g.SeccompProfile == "" {
		return nil
	}
	from := g.originOf(fieldFor(denial.Filter), g.SeccompProfile)
	if spec.Seccomp, err = readFilter(g.SeccompProfile); err != nil {
		return fmt.Errorf("%sseccomp profile %s: %w", from.prefix(), g.SeccompProfile, err)
	}
	// It is read again for each command, which must not choose the next one's.
	if from.name != "" {
		spec.Protected = append(spec.Protected, g.SeccompProfile)
	}
	return nil
}

func readFilter(path string) (seccomp.Filter, error) {
	profile, err := hostpath.ReadAtMost(path, seccomp.MaxProfileBytes+1)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if filter, known := filters.Load(string(profile)); known {
		return filter.(seccomp.Filter), nil
	}
	filter, err := seccomp.Compile(profile)
	if err == nil {
		filters.Store(string(profile), filter)
	}
	return filter, err
}
