// Command spawnguard-mcp is an MCP server that runs allowed commands in a kernel
// sandbox.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/version"
	"github.com/spawnguard/spawnguard/mcp"
	"github.com/spawnguard/spawnguard/profiles"
)

type flags struct {
	policy profiles.Options
	grant  profiles.GrantFlags
	guard  guard.Options
	tools  []string
	http   httpFlags
	// secrets are the files to hide from commands.
	secrets []string
}

func newCommand() *cobra.Command {
	var f flags
	command := &cobra.Command{
		Use:   "spawnguard-mcp",
		Short: "An MCP server that runs allowed commands in a kernel sandbox",
		Long: `An MCP server that runs allowed commands in a kernel sandbox.

The policy comes from the first of: --policy; --root, --allow and --allow-write;
$SPAWNGUARD_POLICY; mcp-shell-server's variables; mac-shell-mcp's configuration;
~/.config/spawnguard/policy.json. SIGHUP reads it again, with the tokens and the
certificate.`,
		Example: `  spawnguard-mcp --tools agent --root ~/src/app --allow git,grep,ls --allow-write make
  spawnguard-mcp --policy policy.json --tools scoped,jobs --job-timeout 30m
  spawnguard-mcp --policy policy.json --http :8080 --token-file tokens`,
		Version:       version.Number,
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := f.http.checkUse(command.Flags()); err != nil {
				return err
			}
			return f.serve(command.Context())
		},
	}
	set := command.Flags()
	set.SortFlags = false
	set.StringArrayVar(&f.policy.Roots, "root", nil, "a `DIR` that commands work in; repeatable")
	set.StringArrayVar(&f.policy.Allow, "allow", nil, "`COMMANDS`, with commas, that may read the roots")
	set.StringArrayVar(&f.policy.AllowWrite, "allow-write", nil, "`COMMANDS` that may also write them")
	set.StringVar(&f.policy.File, "policy", "", "a policy `FILE`, in place of the three flags above")
	f.grant.Add(set, "with", "require")
	set.StringSliceVar(&f.tools, "tools", nil, "the tool `SETS` to offer: agent, guard, shell, scoped, jobs (default: the policy's)")
	set.DurationVar(&f.guard.BackgroundTimeout, "job-timeout", 0, "how long a job may run (default: the policy's timeout)")
	set.BoolVar(&f.guard.NoPool, "no-pool", false, "keep no sandboxes ready")
	set.StringVar(&f.guard.JournalKey, "journal-key", "", "sign the journal with the key in `FILE`, from spawnguard log keygen")
	set.StringVar(&f.guard.JournalCollector, "journal-collector", "", "also send each record to `URL`: tcp://HOST:PORT, tls://HOST:PORT, unix:///PATH or stderr")
	f.http.add(set)
	return command
}

func (f *flags) serve(ctx context.Context) (err error) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	if f.guard.BackgroundTimeout < 0 {
		return errors.New("--job-timeout cannot be negative")
	}
	if err := f.findSecrets(); err != nil {
		return err
	}
	policy, err := f.loadPolicy()
	if err != nil {
		return err
	}
	var shared *sharedServer
	if f.http.address != "" {
		if shared, err = f.http.prepare(); err != nil {
			return err
		}
	}
	f.guard.JournalLog = log.New(os.Stderr, "spawnguard-mcp: ", 0)
	g, err := guard.New(policy, f.guard)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	options := mcp.Options{Warn: say}
	for _, name := range f.tools {
		options.ToolSets = append(options.ToolSets, profiles.ToolSet(strings.TrimSpace(name)))
	}
	server, err := mcp.New(g, options)
	if err != nil {
		return err
	}
	watch := func() { go f.reloadOn(hangups, server, g.Policy(), shared) }
	if shared != nil {
		return shared.serve(ctx, server, watch)
	}
	watch()
	return server.ServeStdio(ctx, os.Stdin, os.Stdout)
}

// loadPolicy also has the policy hide the server's secrets from commands.
func (f *flags) loadPolicy() (_ *profiles.Policy, err error) {
	if f.policy.Grant, err = f.grant.Read(); err != nil {
		return nil, err
	}
	policy, err := profiles.Load(f.policy)
	if err != nil {
		return nil, err
	}
	for _, warning := range policy.Warnings {
		say(warning)
	}
	if users, groups := policy.People(); len(policy.Roots) == 0 && (f.http.address == "" || len(users)+len(groups)+len(policy.ForUser("anyone", nil).Roots) == 0) {
		say("there are no roots, so commands see none of your files; choose a directory and " + policy.HowToAddRoot())
	}
	policy.Hidden = append(policy.Hidden, f.secrets...)
	return policy, nil
}

// findSecrets looks only once: a file that is away during a reload must be hidden when it is back.
func (f *flags) findSecrets() error {
	for _, secret := range []string{f.http.tokenFile, f.http.keyFile, f.guard.JournalKey} {
		// A pipe, as from <(...), has nothing left to hide.
		if !isRegular(secret) {
			continue
		}
		path, err := filepath.Abs(secret)
		if err != nil {
			return err
		}
		f.secrets = append(f.secrets, path)
	}
	return nil
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func say(line string) { fmt.Fprintln(os.Stderr, "spawnguard-mcp:", printable.Line(line)) }

func main() {
	// A client that has gone must end the server in order, with its calls recorded.
	// Ignoring SIGPIPE instead would pass that on to the commands.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, restore := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, restore) // a second signal ends the server at once
	if err := newCommand().ExecuteContext(ctx); err != nil {
		say(err.Error())
		os.Exit(1)
	}
}
