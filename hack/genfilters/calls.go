//go:build seccomp

package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// callTable returns the text by which package seccomp compiles profiles: a line
// for each call of any architecture, with its numbers on four of them.
func callTable() (string, error) {
	dir, err := unixDir()
	if err != nil {
		return "", err
	}
	files, _ := filepath.Glob(numbersFile(dir, "*"))
	byFile, names := map[string]map[string]uint32{}, map[string]uint32{}
	for _, file := range files {
		if byFile[file], err = readNumbers(file); err != nil {
			return "", err
		}
		maps.Copy(names, byFile[file])
	}
	// x/sys leaves out 32-bit Arm's private calls, and a second name of one.
	arm := byFile[numbersFile(dir, "arm")]
	for i, name := range []string{"breakpoint", "cacheflush", "usr26", "usr32", "set_tls", "get_tls"} {
		arm[name] = 0xf0001 + uint32(i)
	}
	arm["sync_file_range2"] = arm["arm_sync_file_range"]
	maps.Copy(names, arm)
	delete(names, "syscall_mask") // a constant that is no call

	var table strings.Builder
	for _, name := range slices.Sorted(maps.Keys(names)) {
		table.WriteString(name)
		for _, arch := range []string{"amd64", "386", "arm64", "arm"} {
			if number, has := byFile[numbersFile(dir, arch)][name]; has {
				fmt.Fprint(&table, " ", number)
			} else {
				table.WriteString(" -")
			}
		}
		table.WriteString("\n")
	}
	return table.String(), nil
}
