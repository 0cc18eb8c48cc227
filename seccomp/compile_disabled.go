//go:build !seccomp

package seccomp

import "errors"

func compile([]byte) (Filter, error) {
	return nil, errors.New("this build cannot compile seccomp profiles: install libseccomp-dev and build with make, or with -tags seccomp")
}
