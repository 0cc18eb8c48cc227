//go:build !seccomp

package seccomp

import (
	"errors"
	"fmt"
)

func compile([]byte) (Filter, error) {
	return nil, fmt.Errorf("%w: this build has no libseccomp; build with make, or with -tags seccomp", errors.ErrUnsupported)
}
