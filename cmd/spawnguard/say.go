package main

import (
	"fmt"
	"os"

	"github.com/spawnguard/spawnguard/internal/printable"
)

// say writes one line of spawnguard's own to stderr.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "spawnguard:", printable.Line(fmt.Sprintf(format, args...)))
}
