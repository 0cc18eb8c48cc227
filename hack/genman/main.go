// Command genman writes a manual page for each program it is given and for each
// of their subcommands. It works from --help, so no program links a generator.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: genman DIR PROGRAM...")
	}
	for _, program := range os.Args[2:] {
		if err := writePages(os.Args[1], []string{program}, ""); err != nil {
			log.Fatal(err)
		}
	}
}

func writePages(dir string, command []string, summary string) error {
	help, err := exec.Command(command[0], slices.Concat(command[1:], []string{"--help"})...).Output()
	if err != nil {
		return fmt.Errorf("%s --help: %w", strings.Join(command, " "), err)
	}
	p := parseHelp(filepath.Base(strings.Join(command, "-")), summary, string(help))
	if err := os.WriteFile(filepath.Join(dir, p.name+".1"), []byte(p.roff()), 0o644); err != nil {
		return err
	}
	for _, sub := range p.subcommands() {
		if err := writePages(dir, slices.Concat(command, []string{sub.term}), sub.text); err != nil {
			return err
		}
	}
	return nil
}
