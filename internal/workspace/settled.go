package workspace

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// Runs overlap. One may begin while another's planted file is in place, and must
// not take that for the user's; or it may end after the user has accepted a file,
// and must not take that for its command's. So whoever decides what a file shall
// hold leaves a note, and the note of whoever knew the file earliest counts.
const (
	settledHeader = "spawnguard settled 1 %d %d %o\n" // when, known since, mode
	maxSettled    = 200
)

// settle notes a decision by one who has known a file since a time.
func settle(name string, c content, since int64) {
	if file, err := statePath("settled", hostpath.Digest(name)); err == nil {
		sweep(hostpath.Parent(file), heldLife, maxSettled)
		_ = renameio.WriteFile(file, fmt.Appendf(nil, settledHeader+"%s", time.Now().UnixNano(), since, c.mode, c.text), 0o600)
	}
}

// settledSince returns a decision that a run which began at a time must go by.
func settledSince(name string, began int64) (c content, found bool) {
	file, _ := statePath("settled", hostpath.Digest(name))
	data, err := os.ReadFile(file)
	if err != nil {
		return c, false
	}
	var when, since int64
	header, text, _ := strings.Cut(string(data), "\n")
	_, err = fmt.Sscanf(header+"\n", settledHeader, &when, &since, &c.mode)
	c.text = text
	return c, err == nil && when > began && since < began
}
