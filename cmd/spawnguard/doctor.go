package main

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/cmd/spawnguard/internal/doctor"
)

func newDoctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Try each layer of the sandbox, and say how to get those that are missing",
		Long: `Run a harmless command in a sandbox, and report which layers confined it, with
the cause and the fix for each one that is missing. Then name what else on this
host matters in a sandbox, such as a version manager, a second group or a GPU.

The exit status is 0 if commands can run confined, and 1 if they cannot.`,
		Example: `  spawnguard doctor
  spawnguard doctor --json | jq '.checks[] | select(.ok | not)'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			found := doctor.Examine(cmd.Context())
			if asJSON {
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				encoder.SetEscapeHTML(false)
				err = encoder.Encode(found)
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), found.String())
			}
			if err == nil && !found.Confined {
				return &statusError{status: 1}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the findings as JSON")
	return cmd
}
