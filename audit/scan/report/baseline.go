package report

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spawnguard/spawnguard/internal/jsonc"
)

// fingerprintName changes whenever the way to compute a fingerprint does.
const fingerprintName = "spawnguard/v1"

// fingerprint names a finding in a way that lasts while lines come and go above
// it, and its indentation changes.
func (f Finding) fingerprint() string {
	before, after := f.shownLine()
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(f.ID+"\x00"+f.File+"\x00"+strings.Join(strings.Fields(before+after), ""))))
}

// Read reads a result that was written as JSON, and may have gained comments since.
func Read(r io.Reader) (result Result, err error) {
	// PowerShell's > writes UTF-16.
	text, err := io.ReadAll(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return result, err
	}
	document, err := jsonc.Parse("report", text)
	if err != nil {
		return result, fmt.Errorf("it is not JSON (%w)", err)
	}
	document.Root.Standardize()
	text = document.Bytes()
	var header struct{ Version json.Number }
	if json.Unmarshal(text, &header) == nil {
		if version, _ := header.Version.Int64(); version > formatVersion {
			return result, fmt.Errorf("it has version %d, and this program reads version %d", version, formatVersion)
		}
	}
	if json.Unmarshal(text, &result) != nil || result.Findings == nil {
		return Result{}, errors.New("it is not a scan's JSON report")
	}
	return result, nil
}

// Without returns the result less the findings that a baseline has. One that has
// become more severe, or reachable, stays. Of equal lines in a file, as many go as
// the baseline has.
func (r Result) Without(baseline Result) Result {
	known := map[string][]Finding{}
	for _, f := range baseline.Findings {
		known[f.fingerprint()] = append(known[f.fingerprint()], f)
	}
	fresh := slices.Clone(r.Findings)
	// Those that have not changed go first, or a new twin could take their place.
	for _, covers := range []func(old, f Finding) bool{
		func(old, f Finding) bool { return old.Severity == f.Severity && old.Reachable == f.Reachable },
		func(old, f Finding) bool {
			return old.Severity.Rank() >= f.Severity.Rank() && (old.Reachable || !f.Reachable)
		},
	} {
		fresh = slices.DeleteFunc(fresh, func(f Finding) bool {
			key := f.fingerprint()
			index := slices.IndexFunc(known[key], func(old Finding) bool { return covers(old, f) })
			if index >= 0 {
				known[key][index] = known[key][0]
				known[key] = known[key][1:]
			}
			return index >= 0
		})
	}
	r.Summary.InBaseline += len(r.Findings) - len(fresh)
	r.Findings, r.Summary.BySeverity = fresh, Count(fresh)
	return r
}
