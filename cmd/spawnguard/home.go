package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/cmd/spawnguard/internal/project"
	"github.com/spawnguard/spawnguard/internal/homes"
)

func newHomeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "home",
		Short: "Manage the home directories that run --home NAME keeps",
		Example: `  spawnguard run --home tools -- sh -c 'echo kept > ~/note'
  cat "$(spawnguard home path tools)/note"`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	var here bool
	remove := &cobra.Command{
		Use: "remove NAME", Short: "Delete a home, with its logins, for every project", Args: oneName, ValidArgsFunction: completeHomes,
		RunE: func(_ *cobra.Command, args []string) error { return removeHome(args[0], here) },
	}
	remove.Flags().BoolVar(&here, "project", false, "delete only what is kept for this project")
	command.AddCommand(&cobra.Command{
		Use: "list", Short: "List the homes", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return listHomes() },
	}, &cobra.Command{
		Use: "path NAME", Short: "Print where a home is; this project's, if each has its own", Args: oneName, ValidArgsFunction: completeHomes,
		RunE: func(_ *cobra.Command, args []string) error {
			home, err := findHome(args[0])
			if err == nil {
				_, err = fmt.Println(home.Dir())
			}
			return err
		},
	}, remove)
	return command
}

func homeNames() (names []string) {
	for _, home := range homes.List() {
		names = append(names, home.Name)
	}
	return slices.Compact(names)
}

func completeHomes(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return homeNames(), cobra.ShellCompDirectiveNoFileComp
}

func listHomes() error {
	rows := [][]string{{"NAME", "FOR"}}
	for _, home := range homes.List() {
		owner := cmp.Or(home.Project, "every project")
		if home.IsOutdated() {
			owner = "what was once at " + owner
		}
		rows = append(rows, []string{home.Name, owner})
	}
	if len(rows) == 1 {
		say("there are no homes; run --home NAME makes one")
		return nil
	}
	return printTable(rows)
}

func projectRoot() string {
	if p, err := project.Find(""); err == nil {
		return p.Root
	}
	return "/"
}

// findHome prefers the one that is kept for the working directory's project.
func findHome(name string) (found homes.Home, err error) {
	root := projectRoot()
	for _, home := range homes.List() {
		if home.Name == name && (home.Project == root || home.Project == "") && !home.IsOutdated() {
			found = home
		}
	}
	if found.Name == "" {
		return found, fmt.Errorf("there is no home %q for %s; spawnguard home list shows those that there are", name, root)
	}
	return found, nil
}

func removeHome(name string, here bool) error {
	if err := refuseInSandbox(); err != nil {
		return err
	}
	if !here && homes.Exists(name) {
		return homes.Home{Name: name}.Remove()
	}
	root := projectRoot()
	doomed := slices.DeleteFunc(homes.List(), func(home homes.Home) bool { return home.Name != name || home.Project != root })
	if len(doomed) == 0 {
		_, err := findHome(name)
		return cmp.Or(err, fmt.Errorf("every project shares the home %s; remove it without --project", name))
	}
	for _, home := range doomed {
		if err := home.Remove(); err != nil {
			return err
		}
	}
	return nil
}
