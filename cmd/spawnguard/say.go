package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/profiles"
)

// say writes one line of spawnguard's own to stderr.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "spawnguard:", printable.Line(fmt.Sprintf(format, args...)))
}

// unlessStalled does not wait long for words that nobody is reading.
func unlessStalled(speak func()) {
	said := make(chan struct{})
	go func() {
		defer close(said)
		speak()
	}()
	select {
	case <-said:
	case <-time.After(2 * time.Second):
	}
}

// A listing is labelled lines of untrusted text.
type listing struct{ text strings.Builder }

func (l *listing) add(label string, lines ...string) {
	for _, line := range lines {
		fmt.Fprintf(&l.text, "%-12s%s\n", label, printable.Line(line))
		label = ""
	}
}

func (l *listing) print() error {
	_, err := fmt.Print(l.text.String())
	return err
}

func orNone(items []string) []string {
	if len(items) == 0 {
		return []string{"none"}
	}
	return items
}

// printTable prints rows of untrusted text, in columns.
func printTable(rows [][]string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = printable.Line(row[i])
		}
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// spell returns an entry as it would be typed.
func spell(entry profiles.Entry) string {
	if entry.Value == "" {
		return entry.Flag
	}
	return entry.Flag + " " + printable.Word(entry.Value)
}

// withoutSecret leaves out a variable's value.
func withoutSecret(entry profiles.Entry) profiles.Entry {
	if name, _, hasValue := strings.Cut(entry.Value, "="); hasValue && entry.Flag == "--env" {
		entry.Value = name + "=..."
	}
	return entry
}

// askOnTerminal leaves stdin alone: what is piped in is a command's, and is no
// answer.
func askOnTerminal(question, otherwise string) error {
	terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return errors.New("there is no terminal to ask on; " + otherwise)
	}
	defer func() { _ = terminal.Close() }()
	var answer string
	_, _ = fmt.Fprintf(terminal, "%s\n[y/N] ", question)
	_, _ = fmt.Fscanln(terminal, &answer)
	if answer = strings.ToLower(answer); answer != "y" && answer != "yes" {
		return errors.New("not approved")
	}
	return nil
}
