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
	dir, err := unixDir()
	arches := []arch{{name: "amd64", audit: unix.AUDIT_ARCH_X86_64}, {name: "arm64", audit: unix.AUDIT_ARCH_AARCH64}}
	for i := 0; i < len(arches) && err == nil; i++ {
		arches[i].numbers, err = readNumbers(numbersFile(dir, arches[i].name))
	}
	return arches, err
}

func unixDir() (string, error) {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "golang.org/x/sys/unix").Output()
	if err != nil {
		return "", fmt.Errorf("finding golang.org/x/sys/unix: %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
}

func numbersFile(dir, arch string) string { return filepath.Join(dir, "zsysnum_linux_"+arch+".go") }

func readNumbers(path string) (map[string]uint32, error) {
	source, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	numbers := map[string]uint32{}
	for _, found := range regexp.MustCompile(`SYS_(\w+) *= (\d+)`).FindAllStringSubmatch(string(source), -1) {
		number, err := strconv.ParseUint(found[2], 10, 32)
		if err != nil {
			return nil, err
		}
		numbers[strings.ToLower(found[1])] = uint32(number)
	}
	return numbers, nil
}
