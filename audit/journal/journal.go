// Package journal keeps the record of calls: append-only JSON Lines, chained by
// hash across rotations, in a directory that several processes can share.
package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"path/filepath"
	"sync"
)

// Options bound a journal's size, and say who else vouches for it. When the
// bounds are reached, the oldest file goes.
type Options struct {
	// MaxFiles counts the file being written too. Zero means 10.
	MaxFiles int
	// MaxBytes is for all files together. Zero means 100 MiB.
	MaxBytes int64
	// KeyFile holds a private key from [GenerateKey]. With one, the head is signed
	// within a second of a new record, and by [Journal.Close]. It needs a MaxFiles
	// of two or more.
	KeyFile string
	// Collector also gets each line that this Journal appends. It is
	// tcp://HOST:PORT, tls://HOST:PORT, unix:///PATH or stderr.
	Collector string
	// Log is told when signing or sending fails, which no Append waits for. Nil
	// means the standard logger.
	Log *log.Logger
}

// A Journal appends records to a directory. It is safe for concurrent use.
type Journal struct {
	mu     sync.Mutex
	closed bool
	chain
	overflow  chain
	signer    *signer    // or nil
	collector *collector // or nil
}

// Open opens the journal in dir, creating both if need be. With a key, it fails
// if the journal no longer holds what that key last signed.
func Open(dir string, options Options) (*Journal, error) {
	if dir == "" || options.MaxFiles < 0 || options.MaxBytes < 0 {
		return nil, errors.New("a journal needs a directory, and bounds that are not negative")
	}
	path, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	// Refusals have an eighth of each file, and an eighth of the whole to overflow
	// into. The rest is out of their reach.
	files, eighth := cmp.Or(options.MaxFiles, 10), cmp.Or(options.MaxBytes, 100<<20)/8
	j := &Journal{
		chain:    chain{path: path, bounds: bounds{files, max(1, 6*eighth/int64(files))}, refusalShare: max(1, eighth/int64(files))},
		overflow: chain{path: filepath.Join(path, overflowDir), bounds: bounds{4, max(1, eighth/4)}},
	}
	if err := j.open(options); err != nil {
		j.forget()
		return nil, fmt.Errorf("cannot open the journal in %s: %w", path, err)
	}
	return j, nil
}

func (j *Journal) open(options Options) (err error) {
	logger := cmp.Or(options.Log, log.Default())
	if err := j.acquire(); err != nil {
		return err
	}
	unlock(j.dir)
	if options.KeyFile != "" {
		key, err := readPrivateKey(options.KeyFile)
		if err != nil {
			return err
		}
		if j.signer, err = newSigner(&j.chain, &j.overflow, key, logger); err != nil {
			return err
		}
	}
	if options.Collector != "" {
		j.collector, err = startCollector(options.Collector, logger)
	}
	return err
}

// Dir returns the journal's directory.
func (j *Journal) Dir() string { return j.path }

// Append adds a record and returns its Seq. The record then survives the end of
// any process, but is not flushed against a loss of power. After an error, such
// as a full disk, the journal is intact and a later Append tries afresh.
func (j *Journal) Append(record Record) (uint64, error) {
	record.clip()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return 0, fmt.Errorf("the journal in %s: %w", j.Dir(), fs.ErrClosed)
	}
	record.After = 0
	target := &j.chain
	line, err := target.append(&record)
	if line == nil && err == nil {
		target, record.After = &j.overflow, j.head.Seq
		line, err = target.append(&record)
	}
	if err != nil {
		return 0, fmt.Errorf("cannot write the journal in %s: %w", j.Dir(), err)
	}
	if j.signer != nil {
		j.signer.signSoon(target, &record)
	}
	if j.collector != nil {
		j.collector.send(line, record.Decision)
	}
	return record.Seq, nil
}

// Close flushes the journal to disk, signs its head, and gives the collector two
// seconds to take what is waiting.
func (j *Journal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return nil
	}
	j.closed = true
	err := errors.Join(j.close(), j.overflow.close())
	if j.signer != nil {
		err = errors.Join(err, j.signer.close())
	}
	if j.collector != nil {
		j.collector.close()
	}
	return err
}
