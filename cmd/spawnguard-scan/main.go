// Command spawnguard-scan finds shell injection in the source of MCP servers.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/version"
)

// Exit statuses.
const (
	statusFindings = 1
	statusErrors   = 2
)

func main() {
	putOffCollection()
	status := 0
	root := &cobra.Command{
		Use:           "spawnguard-scan",
		Short:         "Find shell injection in the source of MCP servers",
		Version:       version.Number,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newScanCommand(&status), newCompileSeccompCommand(), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { fmt.Println(version.Number) },
	})
	root.SetArgs(repeatIgnoreFlag(os.Args[1:]))
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "spawnguard-scan:", printable.Line(err.Error()))
		status = statusErrors
	}
	os.Exit(status)
}

// putOffCollection lets the heap grow to 200 MiB before the first collection.
// Most of what a scan allocates stays in use, so the early ones free little.
func putOffCollection() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(5000) // of the 4 MiB that the heap starts with
		runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, 100)
	}
}
