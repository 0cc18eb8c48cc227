package wrap

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

const memoryServer = "node_modules/@modelcontextprotocol/server-memory/dist/index.js"

func (d *desk) remember() reply {
	return d.call(call{"create_entities", json.RawMessage(`{"entities": [{"name": "Ada", "entityType": "person", "observations": []}]}`)})[0]
}

// remembers starts the server anew.
func (d *desk) remembers() bool {
	return strings.Contains(d.call(call{"read_graph", struct{}{}})[0].Text, "Ada")
}

func (d *desk) wantLastingMemory() {
	d.Helper()
	if d.remembers() {
		d.Fatal("it remembers before it was told")
	}
	if got := d.remember(); got.Failed || !d.remembers() {
		d.Fatalf("it forgot, after %+v\n%s", got, d.read(d.config))
	}
}

func newMemoryDesk(t *testing.T, file func(home string) string) (d *desk, path string) {
	d = newDesk(t, fmt.Sprintf(`{"command": "node", "args": [%q], "env": {"MEMORY_FILE_PATH": "@"}}`, here(t, memoryServer)))
	path = file(d.home)
	testbed.WriteFile(t, d.config, strings.Replace(d.read(d.config), `"@"`, `"`+path+`"`, 1), 0o600)
	return d, path
}

func TestMemoryInTheHomeLastsAndOutlivesUndo(t *testing.T) {
	d, path := newMemoryDesk(t, func(home string) string { return home + "/memory.jsonl" })
	original := d.read(d.config)
	if said := d.wrap("--write").Stderr; !strings.Contains(said, path+" is in its own home") {
		t.Errorf("wrap said: %s", said)
	}
	d.wantLastingMemory()
	if d.read(path) != "" {
		t.Error("it wrote the real home")
	}

	name := regexp.MustCompile(`spawnguard home path (\S+)`).FindStringSubmatch(d.wrap("--undo", "--write").Stderr)[1]
	kept := strings.TrimSpace(d.run(testbed.Program("spawnguard"), "home", "path", name).Stdout)
	if d.read(d.config) != original || !strings.Contains(d.read(kept+"/memory.jsonl"), "Ada") {
		t.Errorf("after --undo, %s has %q, and the configuration is %s", kept, d.read(kept+"/memory.jsonl"), d.read(d.config))
	}
	d.wrap("--write")
	if !d.remembers() {
		t.Error("wrapped again, it has forgotten")
	}
}

func TestMemoryInATemporaryDirectoryLasts(t *testing.T) {
	d, path := newMemoryDesk(t, func(home string) string { return filepath.Dir(home) + "/memory.jsonl" })
	d.wrap("--write")
	d.wantLastingMemory()
	if d.read(path) != "" {
		t.Error("it wrote outside")
	}
}

func TestMemoryInAGrantedDirectoryIsTheRealFile(t *testing.T) {
	d, path := newMemoryDesk(t, func(home string) string { return home + "/notes/memory.jsonl" })
	testbed.WriteFile(t, path, "", 0o600)
	if said := d.wrap("--rw", filepath.Dir(path), "--write").Stderr; strings.Contains(said, "  note") {
		t.Errorf("wrap said: %s", said)
	}
	d.wantLastingMemory()
	if !strings.Contains(d.read(path), "Ada") {
		t.Error("the real file was not written")
	}
}

func TestMemoryBesideInstalledCodeFailsAloud(t *testing.T) {
	d := newDesk(t, `{"command": "node", "args": ["SCRIPT"]}`)
	script := d.home + "/server/index.mjs"
	testbed.WriteFile(t, script, d.read(here(t, memoryServer)), 0o644)
	testbed.WriteFile(t, d.config, strings.Replace(d.read(d.config), "SCRIPT", script, 1), 0o600)
	testbed.WriteFile(t, d.home+"/server/package.json", "{}", 0o644)
	if err := os.CopyFS(d.home+"/server/node_modules", os.DirFS(here(t, "node_modules"))); err != nil {
		t.Fatal(err)
	}
	d.wantLastingMemory()
	d.wrap("--write")
	if got := d.call(call{"delete_entities", json.RawMessage(`{"entityNames": ["Ada"]}`)})[0]; !got.Failed || !strings.Contains(got.Text, "read-only") || !d.remembers() {
		t.Errorf("got %+v", got)
	}
}

// The registry's package is the real server, whose imports lead to the installed ones.
func TestMemoryBesideCodeFromNpxLasts(t *testing.T) {
	testbed.Tool(t, "npx")
	d := newDesk(t, `{"command": "npx", "args": ["-y", "env-server"]}`)
	modules := here(t, "node_modules")
	registry, _ := startRegistry(t, strings.NewReplacer(
		`from "@modelcontextprotocol/sdk/`, `from "`+modules+`/@modelcontextprotocol/sdk/dist/esm/`,
		`from "zod"`, `from "`+modules+`/zod/index.js"`,
	).Replace(d.read(here(t, memoryServer))))
	testbed.WriteFile(t, d.home+"/.npmrc", "registry="+registry+"/\n", 0o600)
	d.wrap("--ro", modules, "--write")
	d.wantLastingMemory()
}
