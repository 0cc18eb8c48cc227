package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/seccomp"
)

// newCompileSeccompCommand serves "spawnguard run --seccomp-profile": a profile
// in, a filter out. It is here because this program links a C library anyway.
func newCompileSeccompCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "compile-seccomp",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			profile, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), seccomp.MaxProfileBytes+1))
			if err != nil {
				return err
			}
			filter, err := seccomp.Compile(profile)
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(filter)
			return err
		},
	}
}
