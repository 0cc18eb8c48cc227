package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
)

// The test binary doubles as the server.
func TestMain(m *testing.M) {
	if os.Getenv("GITLOG_SERVER") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestGitLog(t *testing.T) {
	repository := t.TempDir()
	setUp := exec.Command("sh", "-c", "git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m First")
	setUp.Dir = repository
	if out, err := setUp.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	c, err := client.NewStdioMCPClient(os.Args[0], []string{"GITLOG_SERVER=1", "XDG_CACHE_HOME=" + t.TempDir()}, repository)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if _, err := c.Initialize(t.Context(), mcp.InitializeRequest{}); err != nil {
		t.Fatal(err)
	}
	for revision, want := range map[string]string{"HEAD": " First\n", "--output=written": "Read-only file system"} {
		result, err := c.CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "git_log", Arguments: map[string]string{"revision": revision}}})
		if err != nil || !strings.Contains(mcp.GetTextFromContent(result.Content[0]), want) {
			t.Errorf("%s: %+v, %v", revision, result, err)
		}
	}
}
