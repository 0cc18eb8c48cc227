package gitdata

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// ObjectID returns the name, in hexadecimal, that git gives to content of a kind
// such as "blob".
func ObjectID(kind string, content []byte, idSize int) string {
	hash := newHash(idSize)
	_, _ = fmt.Fprintf(hash, "%s %d\x00%s", kind, len(content), content)
	return hex.EncodeToString(hash.Sum(nil))
}

func newHash(idSize int) hash.Hash {
	if idSize == sha256.Size {
		return sha256.New()
	}
	return sha1.New()
}

// command returns a command of the system's git that reads no configuration but
// that of gitDir, and starts no hook or monitor. PATH is not used, since it may
// lead into a workspace.
func command(gitDir string, args ...string) *exec.Cmd {
	program := "/usr/bin/git"
	for _, name := range []string{"/usr/bin/git", "/usr/local/bin/git", "/run/current-system/sw/bin/git"} {
		if _, err := os.Stat(name); err == nil {
			program = name
			break
		}
	}
	cmd := exec.Command(program, append([]string{"-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", "-c", "protocol.allow=never"}, args...)...)
	cmd.Dir = "/"
	cmd.Env = []string{"GIT_DIR=" + gitDir, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_NO_LAZY_FETCH=1", "LC_ALL=C"}
	return cmd
}

const (
	maxObjectBytes = 64 << 20
	// patience is how long git gets: a pipe in place of a file would hold it for ever.
	patience = 20 * time.Second
)

// Objects reads an object store, and checks each object against its name, which
// git itself mostly does not.
type Objects struct {
	idSize  int
	scratch string
	git     *exec.Cmd
	timer   *time.Timer
	in      io.WriteCloser
	out     *bufio.Reader
	trees   map[[2]string]Version
}

// A Version is what a tree has at a path. The zero Version is nothing.
type Version struct {
	Mode uint32
	ID   string
}

// OpenObjects reads the store in dir through an empty repository of its own, so
// that no setting, graft or replacement of the real one counts.
func OpenObjects(dir string, idSize int) (_ *Objects, err error) {
	o := &Objects{idSize: idSize, trees: map[[2]string]Version{}}
	// Not in $TMPDIR, which may be in a workspace.
	if o.scratch, err = os.MkdirTemp("/tmp", "spawnguard-git-"); err != nil {
		return nil, err
	}
	config := ""
	if idSize == sha256.Size {
		config = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
	}
	o.git = command(o.scratch, "cat-file", "--batch")
	o.git.Env = append(o.git.Env, "GIT_OBJECT_DIRECTORY="+dir)
	in, inErr := o.git.StdinPipe()
	out, outErr := o.git.StdoutPipe()
	err = errors.Join(inErr, outErr, os.Mkdir(o.scratch+"/refs", 0o700),
		os.WriteFile(o.scratch+"/HEAD", []byte("ref: refs/heads/none\n"), 0o600), os.WriteFile(o.scratch+"/config", []byte(config), 0o600))
	if err == nil {
		err = o.git.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(o.scratch))
	}
	o.in, o.out, o.timer = in, bufio.NewReader(out), time.AfterFunc(patience, func() { _ = o.git.Process.Kill() })
	return o, nil
}

// Close ends git.
func (o *Objects) Close() {
	o.timer.Stop()
	_ = o.git.Process.Kill()
	_ = o.git.Wait()
	_ = os.RemoveAll(o.scratch)
}

// Read returns an object's kind and content.
func (o *Objects) Read(id string) (kind string, content []byte, err error) {
	if raw, err := hex.DecodeString(id); err != nil || len(raw) != o.idSize {
		return "", nil, fmt.Errorf("%q is not the name of an object", id)
	}
	if _, err := io.WriteString(o.in, id+"\n"); err != nil {
		return "", nil, err
	}
	line, err := o.out.ReadString('\n')
	fields := strings.Fields(line)
	if err != nil || len(fields) != 3 {
		return "", nil, fmt.Errorf("object %s is missing", id)
	}
	size, _ := strconv.Atoi(fields[2])
	if size > maxObjectBytes {
		_, _ = o.out.Discard(size + 1)
		return "", nil, fmt.Errorf("object %s is too large", id)
	}
	content = make([]byte, size+1)
	if _, err := io.ReadFull(o.out, content); err != nil {
		return "", nil, err
	}
	if ObjectID(fields[1], content[:size], o.idSize) != id {
		return "", nil, fmt.Errorf("object %s is forged or damaged", id)
	}
	return fields[1], content[:size], nil
}

// Commit returns a commit's tree and parents. A tag has no tree, and its object
// for a parent; anything else has neither.
func (o *Objects) Commit(id string) (tree string, parents []string, err error) {
	kind, content, err := o.Read(id)
	if kind != "commit" && kind != "tag" {
		return "", nil, err
	}
	for line := range strings.Lines(string(content)) {
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); {
		case field == "tree" && tree == "":
			tree = value
		case field == "parent", field == "object":
			parents = append(parents, value)
		default:
			return tree, parents, nil
		}
	}
	return tree, parents, nil
}

// Lookup returns what a tree has at a path.
func (o *Objects) Lookup(tree, name string) (version Version, err error) {
	version, known := o.trees[[2]string{tree, name}]
	if known {
		return version, nil
	}
	_, content, err := o.Read(tree)
	if err != nil {
		return version, err
	}
	first, below, nested := strings.Cut(name, "/")
	switch entry := findInTree(content, first, o.idSize); {
	case !nested:
		version = entry
	case entry.Mode == ModeTree:
		if version, err = o.Lookup(entry.ID, below); err != nil {
			return version, err
		}
	}
	o.trees[[2]string{tree, name}] = version
	return version, nil
}

func findInTree(content []byte, name string, idSize int) Version {
	for listed, version := range TreeEntries(content, idSize) {
		if listed == name {
			return version
		}
	}
	return Version{}
}

// TreeEntries yields the name and version of each entry in a tree's content.
func TreeEntries(content []byte, idSize int) iter.Seq2[string, Version] {
	return func(yield func(string, Version) bool) {
		for left := content; ; {
			head, rest, _ := bytes.Cut(left, []byte{0})
			if len(rest) < idSize {
				return
			}
			digits, name, _ := bytes.Cut(head, []byte{' '})
			mode, _ := strconv.ParseUint(string(digits), 8, 32)
			if left = rest[idSize:]; !yield(string(name), Version{uint32(mode), hex.EncodeToString(rest[:idSize])}) {
				return
			}
		}
	}
}
