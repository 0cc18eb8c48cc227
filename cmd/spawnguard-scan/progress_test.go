package main

import (
	"bufio"
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestProgressOnATerminal(t *testing.T) {
	screen, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = screen.Close(), terminal.Close() }()
	shown := bufio.NewReader(screen)
	await := func(want string) {
		for line := ""; !strings.HasSuffix(line, want); {
			if line, err = shown.ReadString('K'); err != nil {
				t.Fatal(err)
			}
		}
	}
	p := startProgress(terminal)
	p.update(3, 9)
	await("\rparsed 3 of 9 files\x1b[K")
	p.update(9, 9)
	await("\rfollowing values through 9 files\x1b[K")
	p.stop()
	await("\r\x1b[K")
}
