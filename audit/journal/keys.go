package journal

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"golang.org/x/mod/sumdb/note"
)

const (
	keyName       = "spawnguard-journal"
	privatePrefix = "PRIVATE+KEY+"
)

// GenerateKey writes a new private key to path, and its public half to
// path.pub. It overwrites neither.
func GenerateKey(path string) error {
	private, public, err := note.GenerateKey(rand.Reader, keyName)
	if err != nil {
		return err
	}
	if err := create(path, private, 0o600); err != nil {
		return err
	}
	if err := create(path+".pub", public, 0o644); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func create(path, line string, mode os.FileMode) error {
	return hostpath.Create(path, os.O_EXCL|os.O_SYNC, mode, []byte(line+"\n"))
}

// A privateKey can also check what it signed earlier.
type privateKey struct {
	note.Signer
	public note.Verifier
}

func readPrivateKey(path string) (key privateKey, err error) {
	text, err := readKey(path)
	if err != nil {
		return key, err
	}
	key.Signer, err = note.NewSigner(text)
	var seed []byte // after a byte that names the algorithm
	if err == nil {
		seed, err = base64.StdEncoding.DecodeString(strings.SplitN(text, "+", 5)[4])
	}
	if err != nil || seed[0] != 1 {
		return key, fmt.Errorf("%s is not a private key from `spawnguard log keygen`", path)
	}
	public, err := note.NewEd25519VerifierKey(key.Name(), ed25519.NewKeyFromSeed(seed[1:]).Public().(ed25519.PublicKey))
	if err == nil {
		key.public, err = note.NewVerifier(public)
	}
	return key, err
}

func readPublicKey(path string) (note.Verifier, error) {
	text, err := readKey(path)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(text, privatePrefix) {
		return nil, fmt.Errorf("%s is the private key; name the .pub file that was made with it", path)
	}
	key, err := note.NewVerifier(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not a public key from `spawnguard log keygen`", path)
	}
	return key, nil
}

// maxKeyBytes is far above the size of a key.
const maxKeyBytes = 16 << 10

func readKey(path string) (string, error) {
	data, err := hostpath.ReadAtMost(path, maxKeyBytes)
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")), err
}
