package journal

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
)

// A Query chooses calls. The zero Query chooses all.
type Query struct {
	// Last, if above zero, keeps only so many of the newest.
	Last int
	// Refused keeps only the refused ones.
	Refused bool
}

// Calls yields, in the order of their decisions, each call's latest record with
// the time of its first. An event comes as a record of its own. With Last it
// reads only the journal's end, and otherwise it streams. An error ends the
// sequence.
func Calls(dir string, query Query) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		read := streamCalls
		if query.Last > 0 {
			read = lastCalls
		}
		if err := read(dir, query, func(call Record) bool { return yield(call, nil) }); err != nil {
			yield(Record{}, err)
		}
	}
}

// AwaitsOutcome reports whether the record is a decision to run a command.
func (r *Record) AwaitsOutcome() bool {
	// Release 0.1.0 wrote these requests without Final.
	final := r.Final || r.Tool == "register_allowlist" || r.Tool == "audit_report" || r.Tool == "job_write"
	return r.Decision == Allowed && r.Outcome == nil && r.Event == nil && !final
}

func (r *Record) endsCall() bool { return r.Call > 0 && r.Event == nil }

// finish turns a decision into its call's latest record.
func (r *Record) finish(end *Record) {
	if end.Command == "" {
		r.Outcome = end.Outcome
		return
	}
	at := r.At
	*r = *end
	r.At = at
}

func lastCalls(dir string, query Query, yield func(Record) bool) error {
	var first uint64
	for line, err := range forward(dir) {
		if m, chained := parseMark(line); err != nil || chained {
			first = m.Seq
			break // an error is met again, if it matters
		}
	}
	var calls []Record
	ends := map[uint64]*Record{}
	for record, err := range recordsBackward(dir) {
		switch {
		case err != nil:
			return err
		case query.Refused && record.Decision != Refused:
			continue
		case record.endsCall() && record.Call >= first:
			ends[record.Call] = &record
			continue
		}
		if end := ends[record.Seq]; end != nil && record.AwaitsOutcome() {
			delete(ends, record.Seq)
			record.finish(end)
		}
		if calls = append(calls, record); len(calls) == query.Last {
			break
		}
	}
	for _, call := range slices.Backward(calls) {
		if !yield(call) {
			break
		}
	}
	return nil
}

// patience is for how many records the calls behind an unfinished one are held.
const patience = 1024

func streamCalls(dir string, query Query, yield func(Record) bool) error {
	var (
		queue   []*Record
		running = map[uint64]*Record{} // those of the queue that await an outcome
		late    map[uint64]*Record     // read when patience first runs out
		shown   = map[uint64]bool{}    // the late outcomes that were used
	)
	for record, err := range Records(dir) {
		if err != nil {
			return err
		}
		switch call := running[record.Call]; {
		case query.Refused && record.Decision != Refused:
			continue
		case record.endsCall() && call != nil:
			call.finish(&record)
			delete(running, record.Call)
		case record.endsCall() && shown[record.Seq]:
		default:
			queue = append(queue, &record)
			if record.AwaitsOutcome() && record.Seq > 0 {
				running[record.Seq] = &record
			}
		}
		for ; len(queue) > 0; queue = queue[1:] {
			if call := queue[0]; running[call.Seq] == call {
				if record.After > 0 || record.Seq <= call.Seq+patience {
					break
				}
				if late == nil {
					if late, err = lateOutcomes(dir); err != nil {
						return err
					}
				}
				delete(running, call.Seq)
				if end := late[call.Seq]; end != nil {
					shown[end.Seq] = true
					call.finish(end)
				}
			}
			if !yield(*queue[0]) {
				return nil
			}
		}
	}
	for _, call := range queue {
		if !yield(*call) {
			break
		}
	}
	return nil
}

// lateOutcomes returns, by their Call, those that streamCalls does not wait for.
func lateOutcomes(dir string) (map[uint64]*Record, error) {
	late := map[uint64]*Record{}
	for line, err := range forward(dir) {
		if err != nil {
			return nil, err
		}
		var numbers struct{ Seq, Call uint64 }
		if !bytes.Contains(line, []byte(`"call":`)) || json.Unmarshal(line, &numbers) != nil || numbers.Seq <= numbers.Call+patience {
			continue
		}
		if end := new(Record); json.Unmarshal(line, end) == nil && end.endsCall() {
			late[end.Call] = end
		}
	}
	return late, nil
}
