package wrap

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard") }

// A desk is a user's home with a client's configuration in it.
type desk struct {
	*testing.T
	home, config string
	env          []string
}

func newDesk(t *testing.T, server string) *desk {
	home, _ := filepath.EvalSymlinks(t.TempDir())
	d := &desk{t, home, home + "/client/mcp.json", []string{"HOME=" + home, "PATH=" + filepath.Dir(testbed.Tool(t, "node")) + ":/usr/bin:/bin"}}
	testbed.WriteFile(t, d.config, `{"theme": "dark", "mcpServers": {"it": `+server+`}}`, 0o600)
	testbed.WriteFile(t, home+"/project/.git/HEAD", "ref: refs/heads/main\n", 0o644)
	return d
}

// run starts a program where a client would be: in a project.
func (d *desk) run(program string, args ...string) testbed.Result {
	d.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = d.home+"/project", d.env
	result := testbed.Run(d, cmd)
	if result.Status != 0 {
		d.Fatalf("%s %q: %+v", program, args, result)
	}
	return result
}

func (d *desk) wrap(args ...string) testbed.Result {
	d.Helper()
	return d.run(testbed.Program("spawnguard"), append([]string{"wrap", d.config}, args...)...)
}

func (d *desk) read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func here(t *testing.T, name string) string {
	path, _ := filepath.Abs(name)
	if _, err := os.Stat(path); err != nil {
		testbed.Unavailable(t, "%v; make test installs it", err)
	}
	return path
}

type call struct {
	Name      string `json:"name"`
	Arguments any    `json:"arguments"`
}

type reply struct {
	Failed bool
	Text   string
}

func (d *desk) call(calls ...call) (replies []reply) {
	d.Helper()
	encoded, _ := json.Marshal(calls)
	result := d.run(testbed.Tool(d, "node"), here(d.T, "client.mjs"), d.config, "it", string(encoded))
	if err := json.Unmarshal([]byte(result.Stdout), &replies); err != nil {
		d.Fatalf("%v: %+v", err, result)
	}
	return replies
}

func TestFilesystemServerServesOnlyTheGrantedDirectory(t *testing.T) {
	script := here(t, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
	d := newDesk(t, fmt.Sprintf(`{"command": "node", "args": [%q, "/"]}`, script))
	notes, beside := d.home+"/project/notes", d.home+"/project/beside.txt"
	testbed.WriteFile(t, notes+"/today.txt", "buy milk", 0o644)
	testbed.WriteFile(t, beside, "private", 0o644)
	calls := []call{
		{"read_text_file", map[string]string{"path": notes + "/today.txt"}},
		{"read_text_file", map[string]string{"path": beside}},
		{"read_text_file", map[string]string{"path": d.config}},
		{"write_file", map[string]string{"path": notes + "/new.txt", "content": "x"}},
	}
	if got := d.call(calls...); got[1].Text != "private" || got[2].Failed || got[3].Failed {
		t.Fatalf("unwrapped: %+v", got)
	}

	original := d.read(d.config)
	printed := d.wrap("--ro", "notes")
	if said := d.wrap("--credential", "KEY=api.example.com:443", "--nested").Stderr; strings.Contains(said, "none") ||
		!strings.Contains(said, "KEY=api.example.com:443") || !strings.Contains(said, "--nested") {
		t.Errorf("not all grants are listed: %s", said)
	}
	if d.read(d.config) != original || !strings.Contains(printed.Stderr, "reads     "+notes+"\n") {
		t.Fatalf("without --write: %+v", printed)
	}
	d.wrap("--ro", "notes", "--write")
	if d.read(d.config) != printed.Stdout || d.read(d.config+".bak") != original {
		t.Fatalf("written:\n%s\nprinted:\n%s", d.read(d.config), printed.Stdout)
	}
	if got := d.call(calls...); got[0] != (reply{Text: "buy milk"}) || !got[1].Failed || !got[2].Failed || !got[3].Failed {
		t.Errorf("wrapped: %+v", got)
	}

	if again := d.wrap("--rw", d.home+"/project", "--write"); d.read(d.config) != printed.Stdout || d.read(d.config+".bak.1") != "" || !strings.Contains(again.Stderr, "already wrapped") {
		t.Errorf("wrapped twice: %+v\n%s", again, d.read(d.config))
	}
}

func TestAWrappedServerFollowsItsSetup(t *testing.T) {
	script := here(t, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
	d := newDesk(t, fmt.Sprintf(`{"command": "node", "args": [%q, "/"]}`, script))
	notes, launcher := d.home+"/notes", testbed.Program("spawnguard")
	testbed.WriteFile(t, notes+"/today.txt", "buy milk", 0o644)
	testbed.WriteFile(t, notes+"/old/a.key", "private", 0o644)
	calls := []call{
		{"read_text_file", map[string]string{"path": notes + "/today.txt"}},
		{"read_text_file", map[string]string{"path": notes + "/old/a.key"}},
	}
	d.run(launcher, "setup", "save", "notes", "--ro", notes)
	d.wrap("--with", "notes", "--write")
	if got := d.call(calls...); got[0].Text != "buy milk" || got[1].Text != "private" {
		t.Fatalf("wrapped: %+v", got)
	}
	d.run(launcher, "setup", "save", "notes", "--ro", notes, "--hide", "**/*.key")
	if got := d.call(calls...); got[0].Text != "buy milk" || !got[1].Failed {
		t.Errorf("after the set-up changed: %+v", got)
	}
}
