package bwrap_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

const runtimeScript = `
echo written >allowed && cat allowed
echo written >../outside || echo "write refused"
cat ../secret/key || echo "read refused"
curl -sf --noproxy '' --retry 5 --retry-connrefused "$ALLOWED" # its relay starts beside the command
curl -sf --noproxy '' "$DENIED" || echo "host refused"
curl -sf --noproxy '*' "$ALLOWED" || echo "no way around the proxy"
exit 5
`

func TestSandboxRuntime(t *testing.T) {
	for _, tool := range []string{"node", "socat", "rg", "curl"} {
		testbed.Tool(t, tool)
	}
	runtime := must(filepath.Abs("node_modules/.bin/srt"))
	if _, err := os.Stat(runtime); err != nil {
		testbed.Unavailable(t, "sandbox-runtime is not installed; make test installs it")
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "fetched\n") }))
	defer server.Close()

	underBoth(t, func(t *testing.T, bwrap string) {
		// Short, since it holds unix sockets.
		dir := must(os.MkdirTemp("", "srt-"))
		defer os.RemoveAll(dir)
		testbed.WriteFile(t, dir+"/secret/key", "the secret\n", 0o644)
		testbed.WriteFile(t, dir+"/work/script", runtimeScript, 0o644)
		testbed.WriteFile(t, dir+"/bin/bwrap", fmt.Sprintf("#!/bin/sh\n: >%s/used\nexec %s \"$@\"\n", dir, bwrap), 0o755)
		testbed.WriteFile(t, dir+"/settings.json", fmt.Sprintf(`{
			"network": {"allowedDomains": ["127.0.0.1"], "deniedDomains": []},
			"filesystem": {"denyRead": [%q], "allowWrite": ["."], "denyWrite": []}
		}`, dir+"/secret"), 0o644)

		cmd := command(t, runtime, "--settings", dir+"/settings.json", "sh", "script")
		cmd.Dir = dir + "/work"
		cmd.Env = []string{
			"PATH=" + dir + "/bin:" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir,
			"ALLOWED=" + server.URL, "DENIED=" + strings.Replace(server.URL, "127.0.0.1", "localhost", 1),
		}
		result := testbed.Run(t, cmd)
		const want = "written\nwrite refused\nread refused\nfetched\nhost refused\nno way around the proxy\n"
		if result.Stdout != want || result.Status != 5 {
			t.Errorf("got %+v, want status 5 and %q", result, want)
		}
		if _, err := os.Stat(dir + "/used"); err != nil {
			t.Errorf("sandbox-runtime did not run the bwrap first on PATH: %v", err)
		}
	})
}
