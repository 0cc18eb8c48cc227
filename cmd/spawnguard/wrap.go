package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/cmd/spawnguard/internal/wrap"
	"github.com/spawnguard/spawnguard/internal/jsonc"
	"github.com/spawnguard/spawnguard/profiles"
)

// maxClientConfigMiB is generous, since some clients keep history in that file.
const maxClientConfigMiB = 32

func newWrapCommand() *cobra.Command {
	var options wrap.Options
	var granted profiles.GrantFlags
	var write bool
	command := &cobra.Command{
		Use:   "wrap [flags] CONFIG",
		Short: "Confine the stdio servers in an MCP client's configuration",
		Long: `Print an MCP client's configuration with each stdio server started by
"spawnguard run", and list each server's grants on stderr. A server gets its own
code, its "env", a lasting home and what the flags name. An npx or uvx server
also gets its registry and a cache.

CONFIG is a JSON file with "mcpServers", as most clients and Gemini CLI have,
VS Code's, Zed's or opencode's, or Codex's config.toml.`,
		Example: `  spawnguard wrap --ro ~/notes .mcp.json
  spawnguard wrap --server github --allow-host api.github.com --write ~/.codex/config.toml
  spawnguard wrap --undo --server github --write ~/.codex/config.toml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("wrap takes one configuration file")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if options.Grant, err = granted.Read(); err != nil {
				return err
			}
			if grants := profiles.Entries(options.Grant); options.Undo && len(grants) > 0 {
				return fmt.Errorf("--undo takes no grants, such as %s; to change them, undo and then wrap again", grants[0].Flag)
			}
			// A fault found later would stop a server where its client hides the message.
			if _, err := profiles.Include(options.Grant, ""); err != nil {
				return err
			}
			return wrapConfig(args[0], options, write)
		},
	}
	flags := command.Flags()
	flags.StringArrayVar(&options.Servers, "server", nil, "wrap only the server of this `NAME`")
	flags.BoolVar(&write, "write", false, "replace the file, keeping a backup")
	flags.BoolVar(&options.Undo, "undo", false, "give wrapped servers their own commands back")
	addGrantFlags(command, &granted)
	return command
}

func wrapConfig(path string, options wrap.Options, write bool) (err error) {
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	// In full, because a desktop client's PATH is not the shell's.
	if options.Launcher, err = os.Executable(); err != nil {
		return err
	}
	old, err := jsonc.ReadFile(path, maxClientConfigMiB)
	if err != nil {
		return err
	}
	data, outcomes, err := wrap.Config(path, old, options)
	if err != nil {
		return err
	}
	for _, outcome := range outcomes {
		sayOutcome(outcome)
	}
	switch {
	case !write:
		_, err = os.Stdout.Write(data)
		return err
	case bytes.Equal(data, old):
		say("%s is unchanged", path)
		return nil
	}
	backup, err := wrap.Replace(path, old, data)
	if err == nil {
		say("wrote %s; the old file is %s", path, backup)
	}
	return err
}

// grantLabels name the usual flags in a listing. Any other is shown as it is.
var grantLabels = map[string]string{
	"--ro": "reads", "--rw": "writes", "--hide": "hidden", "--socket": "socket", "--with": "set-up", "--home": "home", "--cache": "cache",
	"--allow-host": "network", "--net": "network", "--env": "variable", "--credential": "key",
}

func sayOutcome(outcome wrap.Outcome) {
	say("%s: %s", outcome.Name, outcome.State)
	var out listing
	for rest := outcome.Flags; len(rest) > 0; {
		flag, value, joined := strings.Cut(rest[0], "=")
		if rest = rest[1:]; !joined && len(rest) > 0 && !strings.HasPrefix(rest[0], "--") {
			value, rest = rest[0], rest[1:]
		}
		if flag == "--env" {
			value, _, _ = strings.Cut(value, "=")
		}
		if label := grantLabels[flag]; label != "" {
			out.add("  "+label, value)
		} else if flag != "--named-only" {
			out.add("  also", strings.TrimSpace(flag+" "+value))
		}
	}
	mayConnect := func(flag string) bool {
		return slices.Contains([]string{"--allow-host", "--net", "--credential", "--ask", "--with"}, flag)
	}
	if outcome.State == "wrapped" && !slices.ContainsFunc(outcome.Flags, mayConnect) {
		out.add("  network", "none")
	}
	out.add("  note", outcome.Notes...)
	fmt.Fprint(os.Stderr, out.text.String())
}
