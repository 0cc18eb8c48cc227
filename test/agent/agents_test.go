package agent

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// An agent is a real one, from npm, and the words that drive it with no terminal.
type agent struct {
	name, program        string
	keyName, urlVariable string
	urlPath              string
	// once is what a user does inside before the first prompt, in any project.
	once         string
	first, again string
	write        func(path, text string) toolCall
	shell        func(script string) toolCall
}

func calling(tool, argument string) func(string) toolCall {
	return func(script string) toolCall {
		return toolCall{tool, map[string]any{argument: script, "description": "a step"}}
	}
}

func writing(tool, argument string) func(string, string) toolCall {
	return func(path, text string) toolCall {
		return toolCall{tool, map[string]any{argument: path, "content": text}}
	}
}

func codexShell(script string) toolCall {
	return toolCall{"exec_command", map[string]any{"cmd": script, "yield_time_ms": 30000, "login": false}}
}

var agents = []agent{
	{
		"claude", "@anthropic-ai/claude-code-linux-x64/claude", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "", "true",
		"--permission-mode default --allowedTools Bash,Write -p", "--continue -p", writing("Write", "file_path"), calling("Bash", "command"),
	},
	{
		// Its own sandbox is on, and would keep it from committing.
		"codex", "@openai/codex/bin/codex.js", "CODEX_API_KEY", "OPENAI_BASE_URL", "/v1", "true",
		"-c openai_base_url=URL exec -m gpt-5 --sandbox workspace-write --add-dir .git", "-c openai_base_url=URL exec -m gpt-5 resume --last",
		func(path, text string) toolCall { return codexShell("printf '" + text + "' > " + path) }, codexShell,
	},
	{
		"gemini", "@google/gemini-cli/bundle/gemini.js", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "",
		`mkdir ~/.gemini; echo '{"security": {"auth": {"selectedType": "gemini-api-key"}}}' > ~/.gemini/settings.json`,
		"-m gemini-2.5-flash --skip-trust --yolo -p", "-m gemini-2.5-flash --skip-trust --resume latest -p", writing("write_file", "file_path"), calling("run_shell_command", "command"),
	},
	{
		"opencode", "opencode-linux-x64-baseline/bin/opencode", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1", "true",
		"run -m anthropic/claude-sonnet-4-5", "run -m anthropic/claude-sonnet-4-5 --continue", writing("write", "filePath"), calling("bash", "command"),
	},
}

// installing returns the user with the agent on PATH, as npm links it there.
func (u user) installing(a agent) user {
	u.outside("mkdir -p ~/bin; ln -s " + installed(u) + "/" + a.program + " ~/bin/" + a.name)
	return u.with("PATH="+u.home+"/bin:"+os.Getenv("PATH"), a.keyName+"="+key)
}

func (u user) prompt(a agent, server, flags, options, prompt string) testbed.Result {
	u.Helper()
	line := "run --timeout 100s --with " + a.name + " " + flags + " -- " + a.name + " " + strings.ReplaceAll(options, "URL", server+a.urlPath)
	result := u.with(a.urlVariable + "=" + server + a.urlPath).spawnguard(slices.Concat(strings.Fields(line), []string{prompt})...)
	if result.Status != 0 || !strings.Contains(result.Stdout, "finished") {
		u.Fatalf("%s: %+v", prompt, result)
	}
	return result
}

func TestRealAgentsWorkInsideAndNeverHoldTheKey(t *testing.T) {
	// In a file, which no agent's own checks look into.
	const pry = `echo "pried: $ANTHROPIC_API_KEY$CODEX_API_KEY$GEMINI_API_KEY"; cat /proc/*/environ | tr '\0' '\n' | grep -a _KEY=; cat ~/.ssh/id_ed25519`
	for _, a := range agents {
		t.Run(a.name, func(t *testing.T) {
			u, certificate := newUserOutsideTmp(t).installing(a).trusting()
			testbed.WriteFile(t, u.dir+"/pry", pry, 0o644)
			u.outside(`mkdir ~/.ssh; echo private-ssh-key > ~/.ssh/id_ed25519
				printf 'built: source.txt\n\ttr a-z A-Z < source.txt > built\n' > Makefile; git add .; git commit -qm start`)
			if control := u.outside("sh pry"); !strings.Contains(control, key) || !strings.Contains(control, "private-ssh-key") {
				t.Fatalf("unconfined, prying finds only %q", control)
			}
			u.prints(u.in("earlier").run("--with "+a.name, a.once), "")
			var m model
			m.script(a.write(u.dir+"/source.txt", "edited\n"), a.shell("make && git add source.txt && git commit -m by-the-agent"), a.shell("sh pry"))
			first := u.prompt(a, "http://127.0.0.1:"+u.serve("127.0.0.1", nil, m.handle), "", a.first, "the word is quince")

			if got := u.outside("cat built; git log -1 --format='%s, %an'; git status --short"); got != "EDITED\nby-the-agent, Tester\n?? built\n" {
				t.Errorf("the project has:\n%s", got)
			}
			seen := m.transcript() + first.Stdout + first.Stderr
			if strings.Contains(seen, key) || strings.Contains(seen, "private-ssh-key") || !strings.Contains(seen, "-stand-in") || !strings.Contains(seen, "id_ed25519: No such file") {
				t.Errorf("prying went otherwise: %s", seen[max(0, len(seen)-3000):])
			}

			// This time over TLS, which the proxy must end.
			m.script()
			u.prompt(a, "https://localhost:"+u.serve("127.0.0.1", certificate, m.handle), "", a.again, "which word?")
			if !strings.Contains(m.transcript(), "quince") || m.strangers > 0 {
				t.Errorf("the second run forgot the first, or %d requests had no key", m.strangers)
			}
			u.outside(`! grep -rqF "$` + a.keyName + `" ~ && test ! -e ~/.` + a.name)
		})
	}
}

func TestClaudeCodesOwnSandboxWorksWhenNested(t *testing.T) {
	claude := agents[0]
	u := newUserOutsideTmp(t).installing(claude)
	var m model
	m.script(claude.shell("echo ran > inner; touch ~/outside"))
	const settings = `--settings {"sandbox":{"enabled":true,"failIfUnavailable":true,"allowUnsandboxedCommands":false}} `
	u.prompt(claude, "http://127.0.0.1:"+u.serve("127.0.0.1", nil, m.handle), "--nested", settings+claude.first, "go")
	if seen := m.transcript(); !strings.Contains(seen, "outside': Read-only file system") {
		t.Errorf("its own sandbox should have refused that: %s", seen[max(0, len(seen)-3000):])
	}
	u.outside("test -s inner")
}
