package guard_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/profiles"
)

func ExampleGuard_Exec() {
	g, err := guard.New(&profiles.Policy{Commands: map[string]profiles.Command{
		"sort": {},
		"head": {AllowedArgs: []string{"-n"}},
	}}, guard.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	out, err := g.Exec(context.Background(), guard.Request{
		Commands: []guard.Command{{Program: "sort"}, {Join: guard.Pipe, Program: "head", Args: []string{"-n2"}}},
		Stdin:    strings.NewReader("c\na\nb\n"),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%sstatus %d\n", out.Stdout, out.Report.ExitCode)
	// Output:
	// a
	// b
	// status 0
}

func ExampleExplain() {
	policy := &profiles.Policy{Commands: map[string]profiles.Command{"ls": {AllowedArgs: []string{"-l", "-a"}}}}
	_, err := guard.Explain(policy, guard.Request{Commands: []guard.Command{{Program: "ls", Args: []string{"-lR"}}}})
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok {
		fmt.Println(refusal.Reason)
		fmt.Println(refusal)
	}
	// Output:
	// argument
	// argument "-lR" is refused: -R is not listed for ls, which allows -l -a; add it to its allowedArgs
}
