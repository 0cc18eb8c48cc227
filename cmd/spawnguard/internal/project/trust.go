package project

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/jsonc"
	"github.com/spawnguard/spawnguard/profiles"
)

// An Offer is what the project's file asks for, with its set-ups included.
type Offer struct {
	Grant profiles.Grant

	digest string
	// err is a fault outside the file, such as a set-up that the user lacks.
	err error
}

// File returns the path of the project's own file of grants.
func (p *Project) File() string { return filepath.Join(p.Root, FileName) }

// Offer reads the project's file.
func (p *Project) Offer() (Offer, error) {
	if !hostpath.Present(p.File()) {
		return Offer{}, fmt.Errorf("there is nothing to trust: %s does not exist", p.File())
	}
	offer, err := p.readOffer()
	return offer, cmp.Or(err, offer.err)
}

func (p *Project) readOffer() (offer Offer, err error) {
	data, err := readRegular(p.File())
	if err != nil {
		return offer, err
	}
	if offer.Grant, err = profiles.ParseGrant(p.File(), data, p.Root); err != nil {
		return offer, err
	}
	digest := sha256.Sum256(data)
	// A filter is as much a part of the offer as the line that names it.
	if name := offer.Grant.SeccompProfile; name != "" {
		filter, err := readRegular(name)
		if err != nil {
			return offer, err
		}
		digest = sha256.Sum256(append(digest[:], filter...))
	}
	offer.digest = hex.EncodeToString(digest[:])
	offer.Grant, offer.err = profiles.Include(offer.Grant, p.Root)
	return offer, nil
}

// readRegular does not wait on a pipe that a command left in the file's place.
func readRegular(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return jsonc.ReadFile(path, maxFileMiB)
}

func (p *Project) trustedOffer() (Offer, bool) {
	if p.record.Trusted == "" {
		return Offer{}, false
	}
	offer, err := p.readOffer()
	return offer, err == nil && offer.digest == p.record.Trusted
}

func (p *Project) untrusted() string {
	state := "is not trusted"
	if p.record.Trusted != "" {
		state = "has changed since you trusted it"
	}
	return fmt.Sprintf("%s %s, so it grants nothing; review it with: %s", p.File(), state, strings.Replace(p.Command, "allow", "trust", 1))
}

// Trust records that the user agreed to an offer. The zero Offer ends the trust.
func (p *Project) Trust(offer Offer) error {
	return p.update(func(r *record) error {
		r.Trusted, r.Restrictions = offer.digest, profiles.FormatGrant(profiles.Restrictions(offer.Grant, p.Root))
		return nil
	})
}
