package mcp

import "slices"

// pageBytes is how much of a stream the agent set shows at once.
const pageBytes = 32 << 10

// A jobStream is the end of a stream, with the offset at which it starts.
type jobStream struct {
	most  int
	kept  []byte
	start int64
	// head is the start of the stream, once that is no longer kept.
	head []byte
	// unread is where the last read ended.
	unread int64
}

func (s *jobStream) end() int64 { return s.start + int64(len(s.kept)) }

func (s *jobStream) add(p []byte) {
	s.kept = append(s.kept, p...)
	// Dropping a quarter at a time keeps the copying linear.
	if extra := len(s.kept) - s.most; extra > s.most/4 {
		if s.start == 0 {
			s.head = slices.Clone(s.kept[:pageBytes/2])
		}
		s.kept, s.start = append(s.kept[:0], s.kept[extra:]...), s.start+int64(extra)
	}
}

// read returns up to most bytes of whole characters from offset on, the offset after
// them, and the number of bytes passed over because they are no longer kept.
func (s *jobStream) read(offset int64, most int, ended bool) (text string, next, skipped int64) {
	offset = min(offset, s.end())
	rest := s.kept[max(offset-s.start, 0):]
	if offset < s.start {
		rest = fromCharacterStart(rest)
	}
	start := s.end() - int64(len(rest))
	if len(rest) > most || !ended {
		rest = wholeCharacters(rest[:min(len(rest), most)])
	}
	return string(rest), start + int64(len(rest)), start - offset
}

// ends returns a page with the stream's start and end, and the bytes between them.
func (s *jobStream) ends() (first, last []byte, between int64) {
	if s.end() <= pageBytes {
		return s.kept, nil, 0
	}
	if first = s.head; s.start == 0 {
		first = s.kept[:pageBytes/2]
	}
	first, last = wholeCharacters(first), fromCharacterStart(s.kept[len(s.kept)-pageBytes/2:])
	return first, last, s.end() - int64(len(first)+len(last))
}

type jobWriter struct {
	job    *job
	stream *jobStream
}

func (w jobWriter) Write(p []byte) (int, error) {
	w.job.mu.Lock()
	defer w.job.mu.Unlock()
	w.stream.add(p)
	close(w.job.changed)
	w.job.changed = make(chan struct{})
	return len(p), nil
}

// keptBytes is the memory that a job's output takes.
func (j *job) keptBytes() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.stdout.kept) + len(j.stderr.kept)
}
