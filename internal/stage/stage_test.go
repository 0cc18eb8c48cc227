package stage

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(path, content string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
}

// The files of format 1, spelled out: every later release must apply them.
func TestVersion1StaysReadable(t *testing.T) {
	root, dir := t.TempDir(), t.TempDir()
	must(t, write(root+"/kept", "old\n"), write(root+"/gone", ""), write(root+"/d/x", ""))
	var recorded string
	for _, name := range []string{".", "kept", "gone", "d", "d/x"} {
		var s unix.Stat_t
		must(t, unix.Lstat(root+"/"+name, &s))
		recorded += fmt.Sprintf("%d %d %d %d %d %s\x00", s.Mode, s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano(), name)
	}
	upper := dir + "/layers/0/upper"
	must(t, write(dir+"/stage.json", `{"version": 1, "layers": [{"root": "`+root+`"}]}`),
		write(dir+"/layers/0/baseline", recorded),
		write(dir+"/loans", "100755 "+upper+"/kept\x00"),
		write(upper+"/kept", "new\n"),
		unix.Mknod(upper+"/gone", unix.S_IFCHR, 0),
		os.Mkdir(upper+"/d", 0o755))
	if err := unix.Setxattr(upper+"/d", "user.overlay.opaque", []byte("y"), 0); err != nil {
		t.Skipf("no user attributes in the temporary directory: %v", err)
	}
	review, err := Lock(dir)
	must(t, err)
	err = errors.Join(review.Apply(), review.Close())
	var got []string
	for _, change := range review.Changes() {
		got = append(got, fmt.Sprint(change.Kind, " ", strings.TrimPrefix(change.Path, root), " ", change.Obstacle))
	}
	if want := "[deleted /d/x <nil> deleted /gone <nil> changed /kept <nil>]"; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v", got, err)
	}
	content, _ := os.ReadFile(root + "/kept")
	if info, _ := os.Stat(root + "/kept"); string(content) != "new\n" || info.Mode() != 0o755 {
		t.Errorf("kept is %q, %v", content, info.Mode())
	}
}

func TestBadManifestsAreNamed(t *testing.T) {
	for manifest, want := range map[string]string{
		`{"version": 3}`: "use a newer one", `{}`: "not a stage", `[`: "damaged",
		`{"version": 1, "layers": [null]}`: "layer 0", `{"version": 1, "layers": [{"root": "x"}]}`: "layer 0",
	} {
		dir := t.TempDir()
		must(t, write(dir+"/stage.json", manifest))
		if _, err := Begin(dir, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", manifest, err)
		}
	}
}

func TestATemporaryStageIsPreviewedSafelyAndNeverApplied(t *testing.T) {
	root := t.TempDir()
	dir, remove, err := Temporary()
	must(t, err)
	s, err := Begin(dir, []string{root})
	must(t, err)
	upper, _ := s.Layer(root)
	must(t, write(upper+"/\x1b[2J", "\tred \x1b[31m\n"), write(upper+"/blob", "\x00"), write(upper+"/.envrc", "evil\n"),
		os.Mkdir(upper+"/shut", 0), s.Close())
	var preview, patch strings.Builder
	review, err := Read(dir)
	must(t, err)
	review.Decide(root+"/.envrc", ErrProtected)
	must(t, review.WritePreview(&preview), review.WritePatch(&patch), review.Close())
	for _, want := range []string{`+++ "b/\033[2J"`, "+\tred \\x1b[31m\n", "Binary files /dev/null and b/blob differ", "+evil", "# added shut/"} {
		if !strings.Contains(preview.String(), want) {
			t.Errorf("%q is missing from:\n%s", want, &preview)
		}
	}
	if strings.Contains(patch.String(), "\n+evil") || !strings.Contains(patch.String(), "\n# +evil") {
		t.Errorf("git apply would write a protected file:\n%s", &patch)
	}
	if _, err := Lock(dir); err == nil {
		t.Error("a dry run was applied")
	}
	must(t, remove())
}

func FuzzBaseline(f *testing.F) {
	f.Add("33188 2 3 4 5 a name\x00")
	f.Fuzz(func(t *testing.T, data string) {
		if b, err := decodeBaseline(data); err == nil {
			if again, err := decodeBaseline(string(b.encode())); err != nil || !maps.Equal(b, again) {
				t.Errorf("%v became %v, %v", b, again, err)
			}
		}
	})
}
