package main

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/spawnguard/spawnguard/internal/live"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/profiles"
)

const (
	watchEvery = 200 * time.Millisecond
	// What is typed sooner after a question appears was meant for the one before.
	timeToRead = 300 * time.Millisecond
	choices    = "  Allow it [o]nce, for this [r]un, [a]lways, or [n]ot? "
)

func newWatchCommand() *cobra.Command {
	return &cobra.Command{
		Use: "watch", Short: "Answer the sandboxes that run with --ask, and see refusals as they come", Args: cobra.NoArgs,
		Long: `Answer the sandboxes that run with --ask, and see refusals as they come.

Each answer is a line: once, run, always or no, or its first letter.`,
		RunE: func(*cobra.Command, []string) error {
			return (&watcher{typed: term.IsTerminal(0), seen: map[string]bool{}}).watch()
		},
	}
}

type watcher struct {
	typed bool
	seen  map[string]bool // refusals
	// host, unless empty, is what asker has been asking since shown.
	host  string
	asker live.Status
	shown time.Time
}

func (w *watcher) watch() error {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			lines <- input.Text()
		}
	}()
	say("watching your sandboxes; Ctrl-C ends that")
	for ticks := time.Tick(watchEvery); ; {
		w.look(live.List())
		answers := lines
		if w.host == "" && !w.typed {
			answers = nil // those in a pipe wait for their questions
		}
		select {
		case <-ticks:
		case line, more := <-answers:
			if !more {
				return nil
			}
			if w.host != "" {
				w.take(line)
			}
		}
	}
}

func (w *watcher) look(sandboxes []live.Status) {
	if w.host != "" {
		if slices.ContainsFunc(sandboxes, func(s live.Status) bool {
			return s.ID == w.asker.ID && (s.Suspended || slices.Contains(s.Questions, w.host))
		}) {
			return
		}
		fmt.Println("(it no longer waits)")
		w.host = ""
	}
	for _, sandbox := range sandboxes {
		for _, refusal := range sandbox.Refusals {
			if key := sandbox.ID + refusal.Target; !w.seen[key] {
				w.seen[key] = true
				fmt.Println(sandbox.ID, "was refused", printable.Line(describeRefusal(refusal.Target, refusal.Hint, refusal.Guess)))
			}
		}
	}
	if i := slices.IndexFunc(sandboxes, func(s live.Status) bool { return len(s.Questions) > 0 }); i >= 0 {
		w.asker, w.host, w.shown = sandboxes[i], sandboxes[i].Questions[0], time.Now()
		question := fmt.Sprintf("%s (%.40s, in %s) wants to reach %s.", w.asker.ID, commandLine(w.asker), w.asker.Project, w.host)
		fmt.Print(printable.Line(question), "\n", choices)
	}
}

func (w *watcher) take(line string) {
	word := strings.ToLower(strings.TrimSpace(line))
	answer, known := map[string]live.Answer{
		"o": live.Once, "once": live.Once, "r": live.ThisRun, "run": live.ThisRun, "a": live.ThisRun, "always": live.ThisRun, "n": live.No, "no": live.No, "not": live.No,
	}[word]
	if !w.typed {
		fmt.Println(printable.Line(word))
	}
	if !known || w.typed && time.Since(w.shown) < timeToRead {
		fmt.Print(choices)
		return
	}
	err := changeSandbox(w.asker, profiles.Grant{AllowedHosts: []string{w.host}}, word[0] == 'a', func() error { return w.asker.Answer(w.host, answer) })
	if w.host = ""; err != nil {
		say("%v", err)
	}
}
