package nsjail_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
)

func ExampleCommand() {
	cmd := nsjail.Command(context.Background(), "tr", "a-z", "A-Z")
	cmd.Stdin = strings.NewReader("confined\n")
	out, err := cmd.Output()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(out))
	// Output: CONFINED
}

func ExampleSpec() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	cmd := nsjail.Command(context.Background(), "touch", "file")
	cmd.Spec = nsjail.Spec{Dir: dir, ReadOnly: []string{dir}}
	var exit *nsjail.ExitError
	if errors.As(cmd.Run(), &exit) {
		fmt.Println("touch failed with status", exit.Report.ExitCode)
	}
	// Output: touch failed with status 1
}

func ExampleLimits() {
	cmd := nsjail.Command(context.Background(), "sleep", "60")
	cmd.Limits.Timeout = 10 * time.Millisecond
	fmt.Println(errors.Is(cmd.Run(), nsjail.ErrTimeout), *cmd.Report().Signal)
	// Output: true SIGKILL
}

func ExamplePool() {
	pool := nsjail.NewPool()
	defer pool.Close()
	for _, word := range []string{"one", "two"} {
		cmd := nsjail.Command(context.Background(), "echo", word)
		cmd.Pool, cmd.Stdout = pool, os.Stdout
		if err := cmd.Run(); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// one
	// two
}
