package journal

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// signingDelay lets one signature and one flush serve many records.
const signingDelay = 250 * time.Millisecond

// A signer signs the records that this process appends to a journal.
type signer struct {
	// Of these it reads only the paths and bounds, which never change.
	main, overflow *chain
	key            privateKey
	log            *log.Logger

	mu      sync.Mutex
	pending map[*chain][]stretch
	timer   *time.Timer

	signing sync.Mutex
	signed  signedHead
	failure string // the last that was logged
	closed  bool
}

func newSigner(main, overflow *chain, key privateKey, logger *log.Logger) (*signer, error) {
	if main.MaxFiles < 2 {
		return nil, errors.New("a signed journal needs at least two files: with one, rotation cannot be told from deletion")
	}
	s := &signer{main: main, overflow: overflow, key: key, log: logger, pending: map[*chain][]stretch{}}
	err := s.sign(nil, true)
	if _, faulty := errors.AsType[*Fault](err); faulty {
		return nil, fmt.Errorf("%w; keep the directory as evidence, and start a new one", err)
	} else if err != nil {
		return nil, err
	}
	if s.signed.Serial == 1 && main.head.Seq > 0 {
		logger.Printf("the journal in %s had no head signed by this key, so its records up to %d stay unsigned; if the key has signed here before, someone removed the head", main.path, main.head.Seq)
	}
	return s, nil
}

func (s *signer) signSoon(c *chain, record *Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own, written := s.pending[c], link{record.Seq, record.Hash}
	if end := len(own) - 1; end >= 0 && own[end].last == (link{record.Seq - 1, record.Prev}) {
		own[end].last = written
	} else {
		s.pending[c] = append(own[max(0, len(own)-maxRanges):], stretch{record.Seq, written})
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
	pending := s.pending
	s.pending, s.timer = map[*chain][]stretch{}, nil
	s.mu.Unlock()
	if len(pending) == 0 {
		return nil
	}
	err := s.sign(pending, false)
	if err == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for c, own := range pending {
		s.pending[c] = append(own, s.pending[c]...)
	}
	if _, faulty := errors.AsType[*Fault](err); !faulty {
		s.schedule()
	}
	return fmt.Errorf("cannot sign the journal in %s: %w", s.main.path, err)
}

// sign extends the newest head, which another process with this key may have
// signed. The last such process to open the journal sets the bounds.
func (s *signer) sign(pending map[*chain][]stretch, opening bool) error {
	path := headPath(s.main.path, s.key.public)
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
	head, err := readHead(s.main.path, s.key.public)
	if err != nil {
		return err
	}
	if head.Serial <= s.signed.Serial {
		head = s.signed
	}
	if head.Main, err = head.Main.extend(s.main, pending[s.main], opening); err != nil {
		return err
	}
	if head.Overflow, err = head.Overflow.extend(s.overflow, pending[s.overflow], opening); err != nil {
		return err
	}
	head.Version, head.Serial = headVersion, head.Serial+1
	if err := writeHead(s.main.path, s.key, head); err != nil {
		return err
	}
	s.signed = head
	return nil
}
