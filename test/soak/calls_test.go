package soak_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
)

const (
	// Each call has a tag in its arguments, and its reply must show no other.
	tagPrefix  = "call-"
	floodBytes = 256 << 10
)

var longSleep = mcptest.NewSleep()

func guarded(words ...string) object {
	return object{"toolName": words[0], "command": words[0], "file": words[0], "args": words[1:]}
}

// mixedCall makes one call of a random kind, and checks its reply.
func (l *load) mixedCall(n int64, random *rand.Rand) {
	tag := fmt.Sprint(tagPrefix, n, ".")
	line := tag + "\n"
	hang := guarded("sh", "-c", `echo "$0"; sleep $1 & sleep $1`, tag, string(longSleep))
	check := func(tool string, args object, right func(mcptest.Fields) bool) {
		l.judge(tag, l.server.call(tool, args, 0), right)
	}
	printed := func(f mcptest.Fields) bool { return f.Stdout == line && f.ExitCode+f.Status == 0 && f.Error == "" }
	switch kind := random.IntN(20); {
	case kind < 6:
		check("guard_exec", guarded("echo", tag), printed)
	case kind < 8:
		check("guard_spawn", guarded("echo", tag), func(f mcptest.Fields) bool {
			return f.StdoutHash == fmt.Sprintf("%x", sha256.Sum256([]byte(line))) && f.ExitCode == 0
		})
	case kind < 10:
		check("shell_execute", object{"command": []string{"echo", tag, "|", "cat"}}, printed)
	case kind < 12:
		check("execute_command", object{"command": "sh", "args": []string{"-c", "cat; exit $1", tag, fmt.Sprint(n % 100)}, "stdin": line},
			func(f mcptest.Fields) bool { return f.Stdout == line && int64(f.ExitCode) == n%100 })
	case kind < 13:
		check("execute_command", object{"command": "rm", "args": []string{tag}}, func(f mcptest.Fields) bool { return strings.Contains(f.Error, "not allowed: rm") })
	case kind < 15:
		check("execute_command", object{"command": "yes", "args": []string{tag}}, func(f mcptest.Fields) bool {
			return f.Truncated && f.Stdout == strings.Repeat(line, floodBytes/len(line)+1)[:floodBytes]
		})
	case kind < 17:
		// On a busy machine, the time can be up before the command has started.
		hang["timeoutMs"] = 1 + random.IntN(400)
		check("guard_exec", hang, func(f mcptest.Fields) bool {
			return f.Code == "SHELLGUARD_TIMEOUT" && strings.HasPrefix(line, f.Stdout)
		})
	case kind < 18:
		l.server.call("guard_exec", hang, time.Duration(1+random.IntN(400_000))*time.Microsecond)
	case kind < 19:
		check("execute_command", object{"command": "tee", "args": []string{tag}, "stdin": line, "dryRun": true}, func(f mcptest.Fields) bool {
			return printed(f) && strings.Contains(f.Diff, "\n+"+line) && strings.Count(f.Diff, "diff --git") == 1
		})
	default:
		l.runJob(tag, printed)
	}
}

func (l *load) runJob(tag string, right func(mcptest.Fields) bool) {
	result := l.server.call("job_start", object{"command": "echo", "args": []string{tag}}, 0)
	if result.IsError {
		l.judge(tag, result, func(f mcptest.Fields) bool { return strings.Contains(f.Error, "running already") })
		return
	}
	id := result.Fields().ID
	for result.Fields().State == "running" {
		result = l.server.call("job_read", object{"id": id, "offset": 1 << 20, "waitMs": 10_000}, 0)
	}
	l.judge(tag, l.server.call("job_read", object{"id": id}, 0), right)
}

// judge takes the right reply, or one that says that its sandbox was killed.
func (l *load) judge(tag string, result mcptest.Result, right func(mcptest.Fields) bool) {
	l.answered.Store(tag, true)
	f := result.Fields()
	switch {
	case result.Error != nil:
		l.t.Errorf("%s: %v", tag, result)
	case strings.Contains(strings.ReplaceAll(f.Stdout[:strings.LastIndex(f.Stdout, "\n")+1], tag, ""), tagPrefix):
		l.t.Errorf("%s got another call's output: %v", tag, result)
	case right(f):
	case f.Sandbox.Signal != nil && *f.Sandbox.Signal == "SIGKILL", strings.Contains(f.Stderr, "was killed by SIGKILL"),
		strings.Contains(f.Error, "the sandbox") && strings.Contains(f.Error, " ended "):
		l.casualties.Add(1)
	default:
		l.t.Errorf("%s got a wrong reply: %v", tag, result)
	}
}
