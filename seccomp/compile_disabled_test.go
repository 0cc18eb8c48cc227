//go:build !seccomp

package seccomp_test

import (
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/seccomp"
)

func TestCompileNamesTheBuildTag(t *testing.T) {
	_, err := seccomp.Compile([]byte(`{"defaultAction": "SCMP_ACT_ALLOW"}`))
	if err == nil || !strings.Contains(err.Error(), "-tags seccomp") {
		t.Errorf("got %v", err)
	}
}
