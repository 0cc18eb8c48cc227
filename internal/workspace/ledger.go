package workspace

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/kernel"
)

// A ledger says who first put each commit of a repository at the tip of a ref, in
// the order that they did. Without it, one run could commit a hook for the next to
// check out. Its file has a header, and then a line for each entry.
type ledger struct {
	file    string
	entries []entry
	known   map[string]bool
}

// An entry's id is a commit's, or for byConsent a digest of a path and its content.
type entry struct{ by, id string }

// Who an entry is by.
const (
	byUser    = "user"
	byRun     = "run"
	byConsent = "had" // the user had this content, or accepted it
)

const (
	ledgerHeader = "spawnguard ledger 1\n"
	ledgerLife   = 365 * 24 * time.Hour
	maxLedgers   = 5000
)

// openLedger goes by the git directory's inode, so that a move keeps the ledger.
func openLedger(gitDir stamp) *ledger {
	l := &ledger{known: map[string]bool{}}
	l.file, _ = statePath("ledgers", hostpath.Digest(fmt.Sprint(gitDir.inode, gitDir.born)))
	text, _ := os.ReadFile(l.file)
	for line := range strings.Lines(string(text)) {
		if by, id, _ := strings.Cut(strings.TrimSpace(line), " "); (by == byUser || by == byRun || by == byConsent) && !l.known[id] {
			l.entries, l.known[id] = append(l.entries, entry{by, id}), true
		}
	}
	return l
}

// add records the ids that are new to the ledger.
func (l *ledger) add(by string, ids ...string) {
	var lines strings.Builder
	for _, id := range ids {
		if !l.known[id] {
			l.entries, l.known[id] = append(l.entries, entry{by, id}), true
			lines.WriteString(by + " " + id + "\n")
		}
	}
	if lines.Len() == 0 {
		return
	}
	fd, err := unix.Open(l.file, unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return
	}
	defer kernel.CloseAll(fd)
	text := lines.String()
	if now, _ := stampAt(fd, ""); now.size == 0 {
		text = ledgerHeader + text
		defer sweep(hostpath.Parent(l.file), ledgerLife, maxLedgers)
	}
	_, _ = unix.Write(fd, []byte(text))
}

func consent(inner string, c content) string {
	return hostpath.Digest(fmt.Sprint(inner, "\x00", c.mode&(unix.S_IFMT|0o100), "\x00", c.text))
}
