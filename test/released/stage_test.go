package released_test

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// stage unpacks the released stage and the tree that it was made over.
//
// Only what is tied to a machine changes: the tree's path in stage.json, and in the
// baseline each file's inode and change time, which no program can choose. The
// rest, with the whiteouts, attributes and modification times, is as released.
func (h *home) stage() (stage, tree string) {
	t := h.t
	stage, tree = h.path("stage"), h.path("tree")
	unpack(t, "stage.tar", stage)
	unpack(t, "tree-before.tar", tree)
	testbed.WriteFile(t, stage+"/stage.json", h.relocate(read(t, stage+"/stage.json")), 0o600)

	const inode, changeTime, name = 1, 4, 5
	var baseline strings.Builder
	for record := range strings.SplitSeq(strings.TrimSuffix(read(t, stage+"/layers/0/baseline"), "\x00"), "\x00") {
		fields := strings.SplitN(record, " ", name+1)
		var stat unix.Stat_t
		must(t, unix.Lstat(filepath.Join(tree, fields[name]), &stat))
		fields[inode], fields[changeTime] = strconv.FormatUint(stat.Ino, 10), strconv.FormatInt(stat.Ctim.Nano(), 10)
		baseline.WriteString(strings.Join(fields, " ") + "\x00")
	}
	testbed.WriteFile(t, stage+"/layers/0/baseline", baseline.String(), 0o600)
	return stage, tree
}

func unpack(t *testing.T, archive, dir string) {
	t.Helper()
	entries := tar.NewReader(strings.NewReader(read(t, fixtures+archive)))
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		must(t, err)
		path := filepath.Join(dir, header.Name)
		must(t, create(path, header, entries))
		for key, value := range header.PAXRecords {
			if attribute, found := strings.CutPrefix(key, "SCHILY.xattr."); found {
				err := unix.Lsetxattr(path, attribute, []byte(value), 0)
				if errors.Is(err, unix.EOPNOTSUPP) {
					testbed.Unavailable(t, "%s has no user extended attributes; set TMPDIR", dir)
				}
				must(t, err)
			}
		}
		modified := unix.NsecToTimespec(header.ModTime.UnixNano())
		must(t, unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW))
	}
}

func create(path string, header *tar.Header, content io.Reader) (err error) {
	switch header.Typeflag {
	case tar.TypeSymlink:
		return os.Symlink(header.Linkname, path)
	case tar.TypeChar: // a whiteout, which any user may make
		return unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(uint32(header.Devmajor), uint32(header.Devminor))))
	case tar.TypeDir:
		err = os.Mkdir(path, 0o700)
	case tar.TypeReg:
		data, unread := io.ReadAll(content)
		err = errors.Join(unread, os.WriteFile(path, data, 0o600))
	default:
		return fmt.Errorf("%s has the unknown type %q", header.Name, header.Typeflag)
	}
	return errors.Join(err, unix.Chmod(path, uint32(header.Mode)))
}

// describe gives a line for each path in dir, with its mode and content.
func describe(t *testing.T, dir string) string {
	t.Helper()
	var text strings.Builder
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			content = read(t, path)
		}
		fmt.Fprintf(&text, "%v .%s %q\n", info.Mode(), strings.TrimPrefix(path, dir), content)
		return nil
	}))
	return text.String()
}

func expectTree(t *testing.T, tree, archive string) {
	t.Helper()
	wanted := t.TempDir() + "/tree"
	unpack(t, archive, wanted)
	if got, want := describe(t, tree), describe(t, wanted); got != want {
		t.Errorf("the tree is\n%s\nand %s has\n%s", got, archive, want)
	}
}

func withoutComments(patch string) string {
	return strings.Join(slices.DeleteFunc(lines(patch), func(line string) bool { return line[0] == '#' }), "")
}

func TestStageDiffs(t *testing.T) {
	h := newHome(t)
	stage, tree := h.stage()
	if got, want := h.output("diff", stage), read(t, fixtures+"stage.patch"); withoutComments(got) != withoutComments(want) {
		t.Errorf("got\n%s\nand the release printed\n%s", got, want)
	}
	expectTree(t, tree, "tree-before.tar")
}

func TestStageApplies(t *testing.T) {
	h := newHome(t)
	stage, tree := h.stage()
	h.output("apply", stage)
	expectTree(t, tree, "tree-after.tar")
	if left := h.output("diff", stage); left != "" {
		t.Errorf("still staged:\n%s", left)
	}
}

func TestStageContinues(t *testing.T) {
	h := newHome(t)
	stage, tree := h.stage()
	got := h.output("run", "--stage", stage, "--chdir", tree, "--", "sh", "-ec", "test ! -e deleted; ls replaced; cat link; echo later >>added")
	if want := "new\nold changed\nmore\n"; got != want {
		t.Errorf("a later run saw %q, want %q", got, want)
	}
	expectTree(t, tree, "tree-before.tar")
	h.output("apply", stage)
	h.expectFile("tree/added", "new\nlater\n")
}

// The control: the released baseline is consulted.
func TestStageKeepsAnEditMadeSince(t *testing.T) {
	h := newHome(t)
	stage, tree := h.stage()
	testbed.WriteFile(t, tree+"/changed", "edited outside\n", 0o644)
	if got := h.spawnguard("apply", stage); got.Status != 1 {
		t.Errorf("got %+v", got)
	}
	h.expectFile("tree/changed", "edited outside\n")
	h.expectFile("tree/added", "new\n")
}
