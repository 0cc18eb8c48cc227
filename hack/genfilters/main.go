//go:build seccomp

// Command genfilters compiles the built-in system call filters into the
// directory it is given. Run it as "go generate ./seccomp".
package main

import (
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: genfilters DIR")
	}
	if err := generate(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func generate(dir string) error {
	arches, err := loadArches()
	if err != nil {
		return err
	}
	for _, target := range arches {
		for _, t := range tables() {
			if err := writeFilter(filterPath(dir, t, target), t, target); err != nil {
				return fmt.Errorf("%s for %s: %w", t.name, target.name, err)
			}
		}
	}
	calls, err := callTable()
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "calls.txt"), []byte(calls), 0o644)
}

func filterPath(dir string, t table, target arch) string {
	return filepath.Join(dir, target.name, t.name+".bpf")
}

func writeFilter(path string, t table, target arch) error {
	long, err := compileTable(t, target)
	if err != nil {
		return err
	}
	program, err := shorten(long, target)
	if err != nil {
		return err
	}
	encoded, err := binary.Append(nil, binary.LittleEndian, program)
	if err != nil {
		return err
	}
	return os.WriteFile(path, encoded, 0o644)
}
