// Command gitlog-server is an MCP server with one tool, which shows the history of
// the repository in its argument. It is an example of package guard.
package main

import (
	"context"
	"log"
	"os"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/profiles"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gitlog-server REPOSITORY")
	}
	if err := serve(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func serve(repository string) error {
	g, err := guard.New(&profiles.Policy{
		Roots:    []string{repository},
		Commands: map[string]profiles.Command{"git": {Effect: profiles.Read}},
	}, guard.Options{})
	if err != nil {
		return err
	}
	defer g.Close()

	s := server.NewMCPServer("gitlog", "1.0.0")
	tool := mcp.NewTool("git_log", mcp.WithDescription("Show the last 20 commits."),
		mcp.WithString("revision", mcp.Description("Where to start. Default: HEAD.")))
	s.AddTool(tool, func(ctx context.Context, call mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		// A revision such as --output=FILE is a flag to git. It does no harm here,
		// where git can write nothing.
		args := []string{"log", "--oneline", "-20", call.GetString("revision", "HEAD")}
		out, err := g.Exec(ctx, guard.Request{Tool: "git_log", Commands: []guard.Command{{Program: "git", Args: args}}})
		switch {
		case err != nil:
			return mcp.NewToolResultError(err.Error()), nil
		case out.Report.ExitCode != 0:
			return mcp.NewToolResultError(string(out.Stderr)), nil
		}
		return mcp.NewToolResultText(string(out.Stdout)), nil
	})
	return server.ServeStdio(s)
}
