package project

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/jsonc"
	"github.com/spawnguard/spawnguard/profiles"
	"golang.org/x/sys/unix"
)

const (
	recordVersion = 1
	maxFileMiB    = 1
)

// A record is what is saved for one project.
type record struct {
	Version int    `json:"version"`
	Root    string `json:"project"`
	// Identity tells the directory from another that is later moved to its place.
	Identity string          `json:"identity"`
	Grant    json.RawMessage `json:"grant,omitempty"`
	// Trusted is the digest of the project's file as the user saw it.
	Trusted string `json:"trusted,omitempty"`
	// Restrictions are what that file took away. They outlast the trust, which a mere
	// pull can end.
	Restrictions json.RawMessage `json:"restrictions,omitempty"`
}

func (r *record) exists() bool { return r.Version != 0 }

func recordFile(root string) string {
	return hostpath.Config("projects", hostpath.Slug(filepath.Base(root), root)+".json")
}

func readRecord(root string) (r record, err error) {
	file := recordFile(root)
	if !hostpath.Present(file) {
		return r, nil
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w; delete that file to forget what was saved for %s", err, root)
		}
	}()
	data, err := jsonc.ReadFile(file, maxFileMiB)
	if err != nil {
		return r, err
	}
	document, err := jsonc.Parse(file, data)
	if err != nil {
		return r, err
	}
	document.Root.Standardize()
	if err := json.Unmarshal(document.Root.Pack(), &r); err != nil {
		return r, fmt.Errorf("%s: %w", file, err)
	}
	if r.Version != recordVersion {
		return r, fmt.Errorf("%s is of version %d, and this release reads version %d", file, r.Version, recordVersion)
	}
	r.Root = root // JSON cannot hold every name
	return r, nil
}

func (r *record) parse(origin string, grant json.RawMessage) (profiles.Grant, error) {
	if grant == nil {
		return profiles.Grant{}, nil
	}
	parsed, err := profiles.ParseGrant(origin, grant, r.Root)
	if err != nil {
		err = fmt.Errorf("the grant in %s: %w", recordFile(r.Root), err)
	}
	return parsed, err
}

// restrictions returns all that the record takes away from a command in dir.
func (r *record) restrictions(dir string) (profiles.Grant, error) {
	trusted, err := r.parse(filepath.Join(r.Root, FileName), r.Restrictions)
	if err != nil {
		return trusted, err
	}
	saved, err := r.parse("what was saved for "+r.Root, r.Grant)
	if err == nil {
		saved, err = profiles.Include(saved, r.Root)
	}
	return profiles.Restrictions(profiles.Merge(trusted, saved), dir), err
}

// update changes the record under a lock. Of one for an earlier directory, it
// keeps only the restrictions.
func (p *Project) update(change func(*record) error) error {
	file := recordFile(p.Root)
	if file == "" {
		return hostpath.WriteConfig(file, nil)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	lock, err := os.Open(filepath.Dir(file))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	if p.record, err = readRecord(p.Root); err != nil {
		return err
	}
	r := &p.record
	if p.IsReplaced() {
		saved, err := p.Saved()
		if err != nil {
			return err
		}
		r.Trusted, r.Grant = "", profiles.FormatGrant(profiles.Restrictions(saved, p.Root))
	}
	r.Version, r.Root, r.Identity = recordVersion, p.Root, hostpath.Identity(p.Root)
	if err := change(r); err != nil {
		return err
	}
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return hostpath.WriteConfig(file, append(data, '\n'))
}

// Forget drops the saved grants, whether or not they can be parsed.
func (p *Project) Forget() error {
	if len(p.around) == 0 && (p.record.Trusted == "" || p.IsReplaced()) {
		if err := os.Remove(recordFile(p.Root)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	return p.update(func(r *record) error {
		r.Grant = nil
		return nil
	})
}
