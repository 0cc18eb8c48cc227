package homes

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/jsonc"
)

const (
	maxLoginBytes = 16 << 20
	// A token that one run renews must soon reach the others, whose copy it revokes.
	syncEvery = time.Second
)

// ParseLogin reads FILE, a path in the home, or FILE#POINTER, which is only the
// value at a JSON pointer in that file.
func ParseLogin(text string) (file, pointer string, err error) {
	file, pointer, inJSON := strings.Cut(strings.TrimPrefix(text, "~/"), "#")
	if !filepath.IsLocal(file) || path.Clean(file) == "." || inJSON && !strings.HasPrefix(pointer, "/") {
		return "", "", fmt.Errorf("%.80q is not a file in the home, such as .tool/token.json or .tool.json#/account", text)
	}
	return path.Clean(file), pointer, nil
}

// A keeper copies logins between a home and those of the same name. They cannot be
// mounted or linked, as programs replace them by renaming.
type keeper struct {
	Home
	uid, gid int
}

func (k *keeper) start() (stop func()) {
	if len(k.Logins) == 0 {
		return func() {}
	}
	k.sync()
	stopping := make(chan struct{})
	go func() {
		for ticks := time.Tick(syncEvery); ; {
			select {
			case <-ticks:
				k.sync()
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		stopping <- struct{}{}
		k.sync()
	}
}

// sync passes over what it cannot read or write: the program then asks for a login.
func (k *keeper) sync() {
	shared, seen := k.top()+"/logins/", k.place()+"/seen/"
	if errors.Join(os.MkdirAll(shared, 0o700), os.MkdirAll(seen, 0o700)) != nil {
		return
	}
	turn, err := lockFile(shared, unix.LOCK_EX)
	if err != nil {
		return
	}
	defer func() { _ = turn.Close() }()
	files, err := os.OpenRoot(k.Dir()) // the command may have left links that lead out
	if err != nil {
		return
	}
	defer func() { _ = files.Close() }()
	for _, login := range k.Logins {
		file, pointer, err := ParseLogin(login)
		if err != nil {
			continue
		}
		name := hostpath.Slug(path.Base(file+pointer), file+"#"+pointer)
		agreed, _ := os.ReadFile(seen + name)
		newest, _ := os.ReadFile(shared + name)
		switch own, err := readLogin(files, file, pointer); {
		case err != nil:
		case !bytes.Equal(own, agreed):
			if renameio.WriteFile(shared+name, own, 0o600) == nil {
				_ = renameio.WriteFile(seen+name, own, 0o600)
			}
		case !bytes.Equal(newest, agreed):
			if k.writeLogin(files, file, pointer, newest) == nil {
				_ = renameio.WriteFile(seen+name, newest, 0o600)
			}
		}
	}
}

var errUnusable = errors.New("not a whole, regular file")

// readFile returns nothing for a file that is absent.
func readFile(files *os.Root, name string) ([]byte, error) {
	file, err := files.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxLoginBytes {
		return nil, errUnusable
	}
	return io.ReadAll(io.LimitReader(file, maxLoginBytes))
}

func readLogin(files *os.Root, file, pointer string) ([]byte, error) {
	text, err := readFile(files, file)
	if text == nil || pointer == "" && path.Ext(file) != ".json" {
		return text, err
	}
	document, err := jsonc.Parse(file, text) // which fails for a file that is half written
	if err != nil || pointer == "" {
		return text, err
	}
	value := document.Root.Find(pointer)
	if value == nil {
		return nil, nil
	}
	value.Minimize()
	return value.Pack(), nil
}

// writeLogin removes a login that is empty.
func (k *keeper) writeLogin(files *os.Root, file, pointer string, login []byte) (err error) {
	if pointer != "" {
		if login, err = withValue(files, file, pointer, login); err != nil {
			return err
		}
	}
	if len(login) == 0 {
		return files.Remove(file)
	}
	return replace(files, file, login, k.uid, k.gid)
}

// replace writes under a name that the command cannot foresee, and then renames.
func replace(files *os.Root, file string, text []byte, uid, gid int) error {
	draft := file + "." + rand.Text()
	err := errors.Join(files.MkdirAll(path.Dir(file), 0o700), files.WriteFile(draft, text, 0o600))
	for made := draft; made != "." && err == nil; made = path.Dir(made) {
		err = files.Lchown(made, uid, gid)
	}
	if err == nil {
		err = files.Rename(draft, file)
	}
	if err != nil {
		_ = files.Remove(draft)
	}
	return err
}

// withValue returns a JSON file's text with one value set, or removed if that is empty.
func withValue(files *os.Root, file, pointer string, value []byte) ([]byte, error) {
	text, err := readFile(files, file)
	if err != nil {
		return nil, err
	}
	if text == nil {
		text = []byte("{}\n")
	}
	document, err := jsonc.Parse(file, text)
	if err != nil {
		return nil, err
	}
	type operation struct { // of RFC 6902
		Op    string          `json:"op"`
		Path  string          `json:"path"`
		Value json.RawMessage `json:"value,omitempty"`
	}
	patch := []operation{{"remove", pointer, nil}}
	if len(value) > 0 {
		patch = []operation{{"add", pointer, value}}
		for parent := path.Dir(pointer); parent != "/" && document.Root.Find(parent) == nil; parent = path.Dir(parent) {
			patch = append([]operation{{"add", parent, []byte("{}")}}, patch...)
		}
	}
	encoded, err := json.Marshal(patch)
	if err == nil {
		err = document.Root.Patch(encoded)
	}
	return document.Bytes(), err
}
