package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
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
}

// A SignedSummary also says which records a key vouches for.
type SignedSummary struct {
	Summary
	// Signed are the records that holders of the key wrote and signed, and
	// SignedOverflow are those in the chain of refusals.
	Signed, SignedOverflow []Range
	// Unsigned counts all others. Anyone who can write the directory may have
	// written them.
	Unsigned uint64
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
func Verify(dir string) (Summary, error) {
	main, overflow, err := verifyBoth(dir, signedHead{})
	if err != nil {
		return Summary{}, err
	}
	return main.with(overflow.Summary), nil
}

// VerifySigned is [Verify], and also requires that the journal holds what was
// signed by the key whose public half is in publicKeyFile.
func VerifySigned(dir, publicKeyFile string) (summary SignedSummary, err error) {
	key, err := readPublicKey(publicKeyFile)
	if err != nil {
		return summary, err
	}
	// Before the records, so that a writer cannot sign one that is not read.
	head, err := readHead(dir, key)
	if err != nil {
		return summary, err
	}
	main, overflow, err := verifyBoth(dir, head)
	if err != nil {
		return summary, err
	}
	summary = SignedSummary{main.with(overflow.Summary), main.vouched(), overflow.vouched(), main.count() + overflow.count()}
	if len(summary.Signed) == 0 {
		return SignedSummary{}, &Fault{File: dir, Problem: "none of its records is signed by the key in " + publicKeyFile}
	}
	for _, r := range slices.Concat(summary.Signed, summary.SignedOverflow) {
		summary.Unsigned -= r.Last - r.First + 1
	}
	return summary, nil
}

func verifyBoth(dir string, head signedHead) (main, overflow *verifier, err error) {
	main, overflow = &verifier{oldest: 1, signed: head.Main}, &verifier{oldest: 1, signed: head.Overflow}
	if err := main.read(dir); errors.Is(err, fs.ErrNotExist) && head.Main.Seq > 0 {
		return nil, nil, main.checkClaim(dir)
	} else if err != nil {
		return nil, nil, err
	}
	refused := filepath.Join(dir, overflowDir)
	if err := overflow.read(refused); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	return main, overflow, cmp.Or(main.checkClaim(dir), overflow.checkClaim(refused))
}

func (s Summary) with(overflow Summary) Summary {
	s.Overflow, s.Torn = overflow.count(), s.Torn+overflow.Torn
	return s
}

func (s Summary) count() uint64 {
	if s.First == 0 {
		return 0
	}
	return s.Last - s.First + 1
}

func (v *verifier) read(dir string) error {
	for line, err := range lines(dir) {
		if err == nil {
			err = v.check(line)
		} else if v.fault != nil {
			break
		}
		if err != nil {
			return err
		}
	}
	if fault := v.firstFault(); fault != nil {
		return fault
	}
	return nil
}

func (v *verifier) checkClaim(dir string) error {
	switch signed := v.signed.Seq; {
	case signed > v.Last:
		return &Fault{File: dir, Seq: v.Last + 1, Problem: fmt.Sprintf("record %d was signed, and the chain ends at %d: it was cut off", signed, v.Last)}
	case signed >= max(v.First, 1) && !v.foundSigned:
		return &Fault{File: dir, Problem: fmt.Sprintf("record %d is not the one that was signed: the chain was rewritten", signed)}
	}
	// Crashes leave a few torn lines. More would be padding.
	return v.signed.checkStart(dir, v.First, v.recordBytes+min(v.tornBytes, v.signed.Keeps/16))
}

func (v *verifier) vouched() []Range { return joinRanges(v.signed.Written, v.First) }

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

	recordBytes, tornBytes int64
	signed                 claim
	foundSigned            bool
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
		v.recordBytes += int64(len(l.text)) + 1
		v.follow(l, record)
	case v.fault != nil:
	case !sealed && isTorn(l.text):
		v.Torn++
		v.tornBytes += int64(len(l.text)) + 1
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
