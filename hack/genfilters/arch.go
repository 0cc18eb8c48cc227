//go:build seccomp

package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// An arch is an architecture that filters are built for.
type arch struct {
	name    string
	audit   uint32
	numbers map[string]uint32
}

func (a arch) newest() uint32 { return slices.Max(slices.Collect(maps.Values(a.numbers))) }

// loadArches takes the call numbers from the source of x/sys. The libseccomp of
// a stable distribution does not know the recent calls by name.
func loadArches() ([]arch, error) {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "golang.org/x/sys/unix").Output()
	if err != nil {
		return nil, fmt.Errorf("finding golang.org/x/sys/unix: %w", err)
	}
	arches := []arch{
		{"amd64", unix.AUDIT_ARCH_X86_64, map[string]uint32{}},
		{"arm64", unix.AUDIT_ARCH_AARCH64, map[string]uint32{}},
	}
	constant := regexp.MustCompile(`SYS_(\w+) *= (\d+)`)
	for _, a := range arches {
		source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "zsysnum_linux_"+a.name+".go"))
		if err != nil {
			return nil, err
		}
		for _, found := range constant.FindAllStringSubmatch(string(source), -1) {
			number, err := strconv.ParseUint(found[2], 10, 32)
			if err != nil {
				return nil, err
			}
			a.numbers[strings.ToLower(found[1])] = uint32(number)
		}
	}
	return arches, nil
}
