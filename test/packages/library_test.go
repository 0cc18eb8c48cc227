// These tests build for this machine, and so stay out of the arm64 guest.
//go:build amd64

package packages

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// The module's name puts its packages first among those that are ready to be
// initialised. The command lasts long enough to get a standby.
var noisyProgram = map[string]string{
	"go.mod": "module a\ngo 1.26.0\n",
	"loud/loud.go": `package loud
import "syscall"
func init() { println("loud"); syscall.Write(1, []byte("loud\n")); syscall.Read(0, make([]byte, 99)) }`,
	"busy/busy.go": `package busy
import "os"
func init() { os.MkdirTemp("", "busy") }`,
	"main.go": `package main
import (_ "a/busy"; _ "a/loud"; "context"; "fmt"; "github.com/spawnguard/spawnguard/nsjail")
func main() { out, err := nsjail.Command(context.Background(), "sh", "-c", "sleep 0.2; echo confined").Output(); fmt.Println(string(out), err) }`,
}

func TestALibraryUsersPackagesCannotBreakInit(t *testing.T) {
	dir, marks := t.TempDir(), t.TempDir()
	project, err := filepath.Abs(checkout)
	if err != nil {
		t.Fatal(err)
	}
	testbed.WriteFile(t, dir+"/go.work", "go 1.26.0\nuse .\nuse "+project+"\n", 0o644)
	for name, text := range noisyProgram {
		// Init has no TMPDIR.
		testbed.WriteFile(t, filepath.Join(dir, name), strings.Replace(text, `Temp(""`, `Temp("`+marks+`"`, 1), 0o644)
	}
	build(t, "env", "GOFLAGS=", "go", "build", "-C", dir, "-o", "noisy")
	cmd := exec.Command("./noisy")
	cmd.Dir = dir
	want := testbed.Result{Stdout: "loud\nconfined\n <nil>\n", Stderr: "loud\n"}
	if got := testbed.Run(t, cmd); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if made, err := os.ReadDir(marks); len(made) != 1 {
		t.Errorf("a package that imports os was initialised %d times: %v", len(made), err)
	}
}

// Init runs before these are initialised. Each would need it, or leads to one that does.
func TestInitUsesNothingThatNeedsInitialising(t *testing.T) {
	imports := strings.Fields(build(t, "go", "list", "-deps", "./nsjail/internal/child"))
	for _, name := range []string{"os", "fmt", "io/fs"} {
		if slices.Contains(imports, name) {
			t.Errorf("package child depends on %s", name)
		}
	}
}
