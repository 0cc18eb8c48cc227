package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
)

// A Summary describes a journal whose chain holds.
type Summary struct {
	// First and Last are the Seq of its oldest and newest records, or zero.
	First, Last uint64
	// Head is the newest record's Hash. Kept elsewhere, it shows later that
	// nothing up to that record was cut off or rewritten.
	Head string
	// Torn counts lines that a crash left unfinished.
	Torn int
	// Unchained counts the lines that mac-shell-mcp wrote before the chain began.
	// Nothing vouches for them.
	Unchained int
	// Overflow counts the refusals that are kept in a chain of their own.
	Overflow uint64
	// [VerifySigned] sets SignedFirst and SignedLast to the records that the key
	// vouches for, and counts all others as Unsigned.
	SignedFirst, SignedLast, Unsigned uint64
}

// A Fault is the first place where a journal's chain does not hold.
type Fault struct {
	File string
	Line int
	// Seq is the first record affected, or zero if that cannot be told.
	Seq     uint64
	Problem string
}

func (f *Fault) Error() string {
	if f.Line == 0 {
		return f.File + ": " + f.Problem
	}
	return fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Problem)
}

// Verify checks the journal in dir. If a record was altered, removed or
// reordered, the error is a [*Fault].
func Verify(dir string) (Summary, error) { return verifyBoth(dir, nil) }

// VerifySigned is [Verify], and also requires that the chain holds a head signed
// by the key whose public half is in publicKeyFile.
func VerifySigned(dir, publicKeyFile string) (Summary, error) {
	key, err := readPublicKey(publicKeyFile)
	if err != nil {
		return Summary{}, err
	}
	summary, err := verifyBoth(dir, key)
	if err == nil && summary.SignedLast == 0 {
		return Summary{}, &Fault{File: dir, Problem: "none of its records is signed by the key in " + publicKeyFile}
	}
	return summary, err
}

func verifyBoth(dir string, key note.Verifier) (Summary, error) {
	summary, err := verifyChain(dir, key)
	if err != nil {
		return Summary{}, err
	}
	overflow, err := verifyChain(filepath.Join(dir, overflowDir), key)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Summary{}, err
	}
	summary.Overflow = overflow.count()
	summary.Torn += overflow.Torn
	summary.Unsigned += overflow.Unsigned
	return summary, nil
}

func (s Summary) count() uint64 {
	if s.First == 0 {
		return 0
	}
	return s.Last - s.First + 1
}

func verifyChain(dir string, key note.Verifier) (_ Summary, err error) {
	v := verifier{oldest: 1}
	if key != nil {
		// Before the records, so that a writer cannot sign one that is not read.
		if v.signed, err = readHead(dir, key); err != nil {
			return Summary{}, err
		}
	}
	for line, err := range lines(dir) {
		if err == nil {
			err = v.check(line)
		} else if v.fault != nil {
			break
		}
		if err != nil {
			return Summary{}, err
		}
	}
	if fault := v.firstFault(); fault != nil {
		return Summary{}, fault
	}
	if key == nil {
		return v.Summary, nil
	}
	v.Unsigned = v.count()
	switch {
	case v.signed.Seq == 0 || v.signed.Seq < v.First:
	case v.signed.Seq > v.Last:
		return Summary{}, &Fault{File: headPath(dir, key), Seq: v.Last + 1, Problem: fmt.Sprintf("record %d was signed, and the journal ends at %d: it was cut off", v.signed.Seq, v.Last)}
	case !v.foundSigned:
		return Summary{}, &Fault{File: headPath(dir, key), Problem: fmt.Sprintf("record %d is not the one that was signed: the chain was rewritten", v.signed.Seq)}
	default:
		v.SignedFirst, v.SignedLast = max(v.signed.since, v.First), v.signed.Seq
		v.Unsigned -= v.SignedLast - v.SignedFirst + 1
	}
	return v.Summary, nil
}

// A verifier reads on after a fault, because later records tell a moved record
// from a removed one, and how far back the journal should reach.
type verifier struct {
	Summary
	start  line   // where the first record is
	oldest uint64 // the highest that any record declares
	fault  *Fault
	gap    bool // the fault is a record that was not where it belongs
	// cut is a line that looks torn but has its newline, which only the record
	// after it can have brought.
	cut *Fault

	signed      signedHead
	foundSigned bool
}

func (v *verifier) check(l line) error {
	var record Record
	body, hash, sealed := splitSeal(l.text)
	parsed := json.Unmarshal(l.text, &record) == nil
	intact := sealed && hash == hashOf(body)
	if intact && record.Version > formatVersion {
		return fmt.Errorf("%s:%d: the record has version %d; this release reads version %d", l.file, l.number, record.Version, formatVersion)
	}
	switch {
	case intact && parsed && record.Seq > 0:
		v.follow(l, record)
	case v.fault != nil:
	case !sealed && isTorn(l.text):
		v.Torn++
		if v.cut = nil; l.ended {
			v.cut = faultAt(l, v.Last+1, "record %d was cut short")
		}
	case !sealed && parsed && v.First == 0 && record.Version == 0 && record.Seq == 0 && !record.At.IsZero():
		v.Unchained++
	case v.First == 0 && record.Seq > 0:
		v.fault = faultAt(l, record.Seq, "record %d was altered")
	case sealed || record.Seq > 0:
		v.fault = faultAt(l, v.Last+1, "record %d was altered")
	default:
		v.fault = faultAt(l, v.Last+1, "the line where record %d belongs is no record")
	}
	return nil
}

func (v *verifier) follow(l line, record Record) {
	v.oldest = max(v.oldest, record.Oldest)
	v.foundSigned = v.foundSigned || v.signed.link == link{record.Seq, record.Hash}
	switch {
	case v.First > 0 && record.Seq < v.First && (v.fault == nil || v.gap):
		v.fault, v.gap = faultAt(v.start, record.Seq, "record %d was reordered: it is now at "+place(l)), false
		v.First = record.Seq
	case v.fault != nil:
		if v.gap && record.Seq == v.fault.Seq {
			v.fault.Problem, v.gap = fmt.Sprintf("record %d was reordered: it is now at %s", record.Seq, place(l)), false
		}
	case v.First == 0:
		v.start, v.First, v.Last, v.Head = l, record.Seq, record.Seq, record.Hash
	case record.Seq > v.Last+1 && v.cut != nil:
		v.fault = v.cut
	case record.Seq > v.Last+1:
		v.fault, v.gap = faultAt(l, v.Last+1, "record %d was removed"), true
	case record.Seq <= v.Last:
		v.fault = faultAt(l, record.Seq, "record %d appears a second time")
	case record.Prev != v.Head:
		v.fault = faultAt(l, v.Last, "record %d was altered: the record here does not follow from it")
	default:
		v.Last, v.Head = record.Seq, record.Hash
	}
	v.cut = nil
}

func (v *verifier) firstFault() *Fault {
	switch {
	case v.First > v.oldest:
		return faultAt(v.start, v.oldest, "record %d was removed")
	case v.fault != nil:
		return v.fault
	}
	return v.cut
}

func faultAt(l line, seq uint64, problem string) *Fault {
	return &Fault{File: l.file, Line: l.number, Seq: seq, Problem: strings.Replace(problem, "%d", strconv.FormatUint(seq, 10), 1)}
}

func place(l line) string { return fmt.Sprintf("%s:%d", filepath.Base(l.file), l.number) }

// isTorn reports whether text is the start of a JSON object and no more. A loss
// of power can leave zeros in place of the rest.
func isTorn(text []byte) bool {
	written := bytes.TrimRight(text, "\x00")
	if len(written) == 0 {
		return len(text) > 0
	}
	var object struct{}
	return written[0] == '{' && errors.Is(json.NewDecoder(bytes.NewReader(written)).Decode(&object), io.ErrUnexpectedEOF)
}
