package main

import (
	"strings"
	"testing"
)

func TestOnlyRepeatableFlagsAreCompletedAgain(t *testing.T) {
	for flag, again := range map[string]bool{"--ro": true, "--env": true, "--allow-host": true, "--chdir": false} {
		var offered strings.Builder
		root := newRootCommand()
		root.SetOut(&offered)
		root.SetArgs([]string{"__complete", "run", flag, "x", "--"})
		if err := root.Execute(); err != nil || strings.Contains(offered.String(), flag+"\t") != again {
			t.Errorf("%s: %v\n%s", flag, err, &offered)
		}
	}
}
