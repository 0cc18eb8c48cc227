package wrap

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// envServer is an MCP server whose one tool returns its environment.
const envServer = `#!/usr/bin/env node
import { createInterface } from "node:readline";
createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = method === "initialize"
    ? { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "env", version: "1" } }
    : { content: [{ type: "text", text: JSON.stringify(process.env) }] };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});`

// startRegistry serves code as the package env-server, and counts its downloads.
func startRegistry(t *testing.T, code string) (url string, downloads *atomic.Int32) {
	const manifest = `"name": "env-server", "version": "1.0.0", "type": "module", "bin": {"env-server": "main.js"}`
	var tarball bytes.Buffer
	compressor := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(compressor)
	err := archive.AddFS(fstest.MapFS{
		"package/package.json": {Data: []byte("{" + manifest + "}"), Mode: 0o644},
		"package/main.js":      {Data: []byte(code), Mode: 0o755},
	})
	if err := errors.Join(err, archive.Close(), compressor.Close()); err != nil {
		t.Fatal(err)
	}
	sum := sha512.Sum512(tarball.Bytes())
	downloads = new(atomic.Int32)
	routes := http.NewServeMux()
	routes.HandleFunc("/env-server", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"name": "env-server", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {%s, "dist": {"tarball": "http://%s/env-server.tgz", "integrity": "sha512-%s"}}}}`,
			manifest, r.Host, base64.StdEncoding.EncodeToString(sum[:]))
	})
	routes.HandleFunc("/env-server.tgz", func(w http.ResponseWriter, _ *http.Request) {
		downloads.Add(1)
		_, _ = w.Write(tarball.Bytes())
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL, downloads
}

func TestNpxServerStillStartsWithItsEnvAndACache(t *testing.T) {
	testbed.Tool(t, "npx")
	here(t, "node_modules")
	registry, downloads := startRegistry(t, envServer)
	d := newDesk(t, `{"command": "npx", "args": ["-y", "env-server"], "env": {"API_KEY": "its own key"}}`)
	testbed.WriteFile(t, d.home+"/.npmrc", "registry="+registry+"/\n//elsewhere.example/:_authToken=npm-token\n", 0o600)
	if listed := d.wrap("--write").Stderr; !strings.Contains(listed, strings.TrimPrefix(registry, "http://")) || strings.Contains(listed, "its own key") {
		t.Errorf("grants:\n%s", listed)
	}
	for range 2 {
		env := d.call(call{"env", map[string]string{}})[0].Text
		if !strings.Contains(env, `"API_KEY":"its own key"`) || strings.Contains(env, "npm-token") {
			t.Errorf("environment: %s", env)
		}
	}
	if downloads.Load() != 1 {
		t.Errorf("two starts made %d downloads", downloads.Load())
	}
}
