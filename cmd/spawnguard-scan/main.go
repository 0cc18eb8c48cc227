// Command spawnguard-scan finds injection flaws in the source of MCP servers.
package main

import (
	"fmt"
	"os"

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
	status := 0
	root := &cobra.Command{
		Use:           "spawnguard-scan",
		Short:         "Find injection flaws in the source of MCP servers",
		Version:       version.Number,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newScanCommand(&status), &cobra.Command{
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
