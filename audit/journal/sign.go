package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/sys/unix"
)

// A signedHead vouches for the records from since up to its link.
type signedHead struct {
	link
	since uint64
}

const headFormat = "spawnguard journal head, version 1\nsince %d\nseq %d\nhash %s\n"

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
	data, err := io.ReadAll(io.LimitReader(file, maxNoteBytes))
	if err != nil {
		return head, err
	}
	signed, err := note.Open(data, note.VerifierList(key))
	if err != nil {
		return head, &Fault{File: path, Problem: "the signature does not hold: " + err.Error()}
	}
	if _, err := fmt.Sscanf(signed.Text, headFormat, &head.since, &head.Seq, &head.Hash); err != nil {
		return head, fmt.Errorf("%s is not a signed head of version 1, which this release reads", path)
	}
	return head, nil
}

// signingDelay lets one signature and one flush serve many records.
const signingDelay = 250 * time.Millisecond

// A signer signs the records that this process appends to one chain.
type signer struct {
	dir string
	key privateKey
	log *log.Logger

	mu          sync.Mutex
	first, last link // of the records that await a signature
	timer       *time.Timer

	signing sync.Mutex
	signed  signedHead
	failure string // the last that was logged
	closed  bool
}

func newSigner(dir string, key privateKey, logger *log.Logger) (*signer, error) {
	signed, err := readHead(dir, key.public)
	if err == nil && signed.Seq > 0 {
		_, err = leadsTo(dir, signed.link, link{})
	}
	if _, faulty := errors.AsType[*Fault](err); faulty {
		err = fmt.Errorf("%w; keep the directory as evidence, and start a new one", err)
	}
	return &signer{dir: dir, key: key, log: logger, signed: signed}, err
}

func (s *signer) signSoon(head link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last = head; s.first.Seq == 0 {
		s.first = head
	}
	s.schedule()
}

func (s *signer) schedule() {
	if s.timer != nil {
		return
	}
	s.timer = time.AfterFunc(signingDelay, func() {
		s.signing.Lock()
		defer s.signing.Unlock()
		if s.closed {
			return
		}
		if err := s.signPending(); err == nil {
			s.failure = ""
		} else if err.Error() != s.failure {
			s.failure = err.Error()
			s.log.Print(err)
		}
	})
}

func (s *signer) close() error {
	s.signing.Lock()
	defer s.signing.Unlock()
	s.closed = true
	return s.signPending()
}

func (s *signer) signPending() error {
	s.mu.Lock()
	first, last := s.first, s.last
	s.first, s.timer = link{}, nil
	s.mu.Unlock()
	if first.Seq == 0 {
		return nil
	}
	err := s.sign(first, last)
	if err == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.first = first
	if _, faulty := errors.AsType[*Fault](err); !faulty {
		s.schedule()
	}
	return fmt.Errorf("cannot sign the journal in %s: %w", s.dir, err)
}

// sign signs last only if the chain leads there from what was signed before.
// Otherwise the next honest record would launder a rewritten chain.
func (s *signer) sign(first, last link) error {
	path := headPath(s.dir, s.key.public)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	heads, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = heads.Close() }()
	if err := lock(heads, unix.LOCK_EX); err != nil {
		return err
	}
	defer unlock(heads)
	stored, err := readHead(s.dir, s.key.public)
	if err != nil {
		return err
	}
	if stored.Seq > s.signed.Seq {
		s.signed = stored
	}
	if stored.Seq > last.Seq || stored.link == last {
		return nil // another process with this key was quicker
	}
	from, head := s.signed.link, signedHead{last, s.signed.since}
	if from.Seq == 0 {
		from, head.since = first, first.Seq
	}
	if found, err := leadsTo(s.dir, from, last); err != nil {
		return err
	} else if !found {
		head.since = first.Seq
	}
	// A head that outlasted its records in a loss of power would look like a cut.
	if err := flush(s.dir); err != nil {
		return err
	}
	data, err := note.Sign(&note.Note{Text: fmt.Sprintf(headFormat, head.since, head.Seq, head.Hash)}, s.key)
	if err == nil {
		err = renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
	}
	if err == nil {
		s.signed = head
	}
	return err
}

// leadsTo checks the chain between two records; a zero end is the newest. If
// rotation has dropped start, found is false.
func leadsTo(dir string, start, end link) (found bool, err error) {
	broken := &Fault{File: dir, Problem: fmt.Sprintf("the chain no longer leads on from record %d as it was signed", start.Seq)}
	want, checked := end, false
	for line, err := range backward(dir) {
		if errors.Is(err, fs.ErrNotExist) {
			return false, broken
		} else if err != nil {
			return false, err
		}
		m, chained := parseMark(line)
		if !chained || (!checked && end.Seq > 0 && m.Seq > end.Seq) {
			continue
		}
		if body, _, sealed := splitSeal(line); !sealed || hashOf(body) != m.Hash || (want != link{} && m.link != want) {
			return false, broken
		}
		if m.Seq <= start.Seq {
			if m.link != start {
				return false, broken
			}
			return true, nil
		}
		want, checked = link{m.Seq - 1, m.Prev}, true
	}
	if !checked && end.Seq == 0 {
		return false, broken
	}
	return false, nil
}

func flush(dir string) error {
	files, err := snapshot(dir)
	defer closeAll(files)
	for _, file := range files {
		err = errors.Join(err, file.Sync())
	}
	return err
}
