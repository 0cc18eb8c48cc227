package mcp_test

import (
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
)

// readJob reads a job's stdout from offset until it has all of it.
func (c *client) readJob(id string, offset int64) (all string, last mcptest.Fields) {
	c.t.Helper()
	for {
		last = c.ok("job_read", object{"id": id, "offset": offset, "waitMs": 20_000})
		if all, offset = all+last.Stdout, last.NextOffset; last.State != "running" && !last.More {
			return all, last
		}
	}
}

func TestJobs(t *testing.T) {
	t.Parallel()
	site, sleep := mcptest.NewSite(t), mcptest.NewSleep()
	if _, offered := connect(t, site.Server("--allow", "cat")).tools()["job_start"]; offered {
		t.Error("jobs are offered unasked")
	}
	c := connect(t, site.Server("--tools", "jobs", "--allow", "cat,sleep,seq"))
	c.refused("job_start", command("rm", "f"), "Command not allowed")
	c.refused("job_read", object{"id": "nothing"}, "no job")

	id := c.ok("job_start", command("cat")).ID
	c.ok("job_write", object{"id": id, "stdin": "one\n"})
	first := c.ok("job_read", object{"id": id, "waitMs": 20_000})
	equal(t, "first read", first.State+" "+first.Stdout, "running one\n")
	equal(t, "an offset that JSON spells with an exponent", c.ok("job_read", object{"id": id, "offset": 1e21}).NextOffset, first.NextOffset)
	long := strings.Repeat("€", 50_000)
	c.ok("job_write", object{"id": id, "stdin": long, "close": true})
	rest, end := c.readJob(id, first.NextOffset)
	equal(t, "the rest", rest, long)
	equal(t, "state", end.State, "exited")
	c.refused("job_write", object{"id": id, "stdin": "x"}, "has ended")

	id = c.ok("job_start", command("seq", "500000")).ID
	c.readJob(id, 1<<40)
	all, start := outside(t, site.Root, "seq", "500000"), c.ok("job_read", object{"id": id})
	if start.SkippedBytes < int64(len(all))-2<<20 || !strings.HasPrefix(all[start.SkippedBytes:], start.Stdout) || start.Stdout == "" {
		t.Errorf("skipped %d of %d bytes, then %.20q", start.SkippedBytes, len(all), start.Stdout)
	}

	_, end = c.readJob(c.ok("job_start", with(command("sleep", "60"), "timeoutMs", 1000)).ID, 0)
	equal(t, "state", end.State, "timed-out")

	for range 8 {
		id = c.ok("job_start", command("sleep", string(sleep))).ID
	}
	c.refused("job_start", command("sleep", string(sleep)), "8 jobs are running")
	equal(t, "running in the list", strings.Count(c.call("job_list", object{}).Text(), `"running"`), 8)
	equal(t, "state", c.ok("job_stop", object{"id": id}).State, "stopped")
	mcptest.Eventually(t, "seven run", func() bool { return len(sleep.Pids()) == 7 })
	for range 30 {
		c.readJob(c.ok("job_start", command("seq", "1")).ID, 0)
	}
	equal(t, "jobs kept", strings.Count(c.call("job_list", object{}).Text(), `"id"`), 32)
	c.close()
	mcptest.Eventually(t, "jobs end with the server", sleep.Ended)
}

func TestJobTimeoutReplacesThePolicys(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	policy := site.Policy(t, object{"timeoutMs": 300, "commands": object{"sleep": object{"effect": "read"}}})
	c := connect(t, site.Server("--tools", "jobs", "--job-timeout", "1m", policy))
	_, end := c.readJob(c.ok("job_start", command("sleep", "0.6")).ID, 0)
	equal(t, "state", end.State, "exited")
}
