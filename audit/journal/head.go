package journal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"golang.org/x/mod/sumdb/note"
)

const (
	headVersion = 1
	// maxRanges bounds a head. Older records count as unsigned.
	maxRanges    = 1 << 16
	maxHeadBytes = 16 << 20
)

// A signedHead is all that a key says of a journal. Both chains are in one note,
// so that neither can be removed along with its signature.
type signedHead struct {
	Version int `json:"version"`
	// Serial tells the newer of two heads.
	Serial   uint64 `json:"serial"`
	Main     claim  `json:"main"`
	Overflow claim  `json:"overflow"`
}

// A claim is what a key says of one chain.
type claim struct {
	link
	bounds
	// Records from Oldest on may be missing only while Keeps bytes are left, which
	// is the least that rotation within the bounds leaves. What a record says of
	// rotation proves nothing, since anyone can append one.
	Oldest uint64 `json:"oldest"`
	Keeps  int64  `json:"keeps"`
	// Written are the records that holders of the key wrote themselves.
	Written []Range `json:"written,omitempty"`
}

// A Range is the records whose Seq is from First to Last.
type Range struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
}

// checkStart fails if the chain in dir, which begins at first and has size bytes,
// has lost records that rotation would have kept.
func (c claim) checkStart(dir string, first uint64, size int64) error {
	if first <= c.Oldest || size >= c.Keeps {
		return nil
	}
	return &Fault{File: dir, Seq: c.Oldest, Problem: fmt.Sprintf("records before %d were removed, and not by rotation, which leaves at least %d bytes where there are %d", first, c.Keeps, size)}
}

// joinRanges sorts and merges the ranges, less the records before first.
func joinRanges(ranges []Range, first uint64) (joined []Range) {
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b Range) int { return cmp.Compare(a.First, b.First) }) {
		switch end := len(joined) - 1; {
		case r.Last < first:
		case end >= 0 && r.First <= joined[end].Last+1:
			joined[end].Last = max(joined[end].Last, r.Last)
		default:
			joined = append(joined, Range{max(r.First, first), r.Last})
		}
	}
	return joined[max(0, len(joined)-maxRanges):]
}

func headPath(dir string, key note.Verifier) string {
	return filepath.Join(dir, "heads", fmt.Sprintf("%08x", key.KeyHash()))
}

// readHead returns the zero head if the key has signed none.
func readHead(dir string, key note.Verifier) (head signedHead, err error) {
	path := headPath(dir, key)
	file, _, err := openRegular(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return head, nil
	} else if err != nil {
		return head, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxHeadBytes))
	if err != nil {
		return head, err
	}
	signed, err := note.Open(data, note.VerifierList(key))
	if err != nil {
		return head, &Fault{File: path, Problem: "the signature does not hold: " + err.Error()}
	}
	if json.Unmarshal([]byte(signed.Text), &head) != nil || head.Version != headVersion {
		return head, fmt.Errorf("%s is not a signed head of version %d, which this release reads", path, headVersion)
	}
	return head, nil
}

func writeHead(dir string, key privateKey, head signedHead) error {
	text, err := json.Marshal(head)
	if err != nil {
		return err
	}
	data, err := note.Sign(&note.Note{Text: string(text) + "\n"}, key)
	if err != nil {
		return err
	}
	path := headPath(dir, key.public)
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
