package profiles

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/sibling"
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
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	profile, err := io.ReadAll(io.LimitReader(file, seccomp.MaxProfileBytes+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if filter, known := filters.Load(string(profile)); known {
		return filter.(seccomp.Filter), nil
	}
	filter, err := compileFilter(profile)
	if err == nil {
		filters.Store(string(profile), filter)
	}
	return filter, err
}

// compileFilter borrows the scanner's libseccomp if the launcher has
// none. make builds it without, because a C library slows every launch.
func compileFilter(profile []byte) (seccomp.Filter, error) {
	filter, err := seccomp.Compile(profile)
	if !errors.Is(err, errors.ErrUnsupported) {
		return filter, err
	}
	path, absent := sibling.Find("spawnguard-scan")
	if absent != nil {
		return nil, fmt.Errorf("compiling a profile needs the scanner's libseccomp, and %w", absent)
	}
	compiler := exec.Command(path, "compile-seccomp")
	var complaint strings.Builder
	compiler.Stdin, compiler.Stderr = bytes.NewReader(profile), &complaint
	filter, err = compiler.Output()
	switch {
	case err != nil && complaint.Len() > 0:
		return nil, errors.New(strings.TrimSpace(strings.TrimPrefix(complaint.String(), "spawnguard-scan:")))
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case len(filter) == 0:
		return nil, fmt.Errorf("%s gave no filter: install it again", path)
	}
	return filter, nil
}
