package hostpath

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestWithin(t *testing.T) {
	for _, c := range []struct {
		path, dir string
		want      bool
	}{
		{"/a", "/a", true}, {"/a/b", "/a", true}, {"/a", "/", true}, {"a/b", "a", true},
		{"/ab", "/a", false}, {"/a", "/a/b", false}, {"/a", "", false}, {"", "/", false},
	} {
		if Within(c.path, c.dir) != c.want {
			t.Errorf("Within(%q, %q) is not %v", c.path, c.dir, c.want)
		}
	}
}

func TestFollowStopsAtAnUntrustedLink(t *testing.T) {
	top := Real(t.TempDir())
	for _, err := range []error{
		os.MkdirAll(top+"/work", 0o755), os.MkdirAll(top+"/else/where", 0o755),
		os.Symlink("../else", top+"/work/out"), os.Symlink("work", top+"/in"), os.Symlink("loop", top+"/loop"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if got := Real(top + "/in/out/where"); got != top+"/else/where" {
		t.Errorf("it leads to %s", got)
	}
	if resolved, link, _ := Follow(top+"/in/out/where", []string{top + "/work"}); resolved != "" || link != top+"/work/out" {
		t.Errorf("it leads to %q by %q", resolved, link)
	}
	if _, _, err := Follow(top+"/loop", nil); err != unix.ELOOP {
		t.Errorf("a loop gives %v", err)
	}
	if got := ExistingPart(top + "/work/absent/deeper"); got != top+"/work" {
		t.Errorf("the existing part is %s", got)
	}
}
