package mcp_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// replicate puts two replicas and a real store behind front.
func replicate(t *testing.T, site *mcptest.Site, front *mcptest.Balancer, args ...string) *testbed.Redis {
	store := testbed.StartRedis(t, "--port")
	for range 2 {
		front.Replicas = append(front.Replicas, mcptest.Listen(t, site.Server(append(args, allSets, "--state=redis://"+store.Address)...)))
	}
	return store
}

func TestAUserLogsInIsAskedOnceAndRunsACommand(t *testing.T) {
	t.Parallel()
	site, provider, front := mcptest.NewSite(t), newProvider(t), mcptest.NewBalancer(t)
	provider.ClientID = front.Base + "/mcp" // which it gives its tokens as their audience
	provider.QueueUser(&mockoidc.MockUser{Subject: "alice"})
	replicate(t, site, front, "--oidc-issuer", provider.Issuer(), "--oidc-audience", provider.ClientID, site.Policy(t, object{
		"allowedRoots": list{site.Outside + "/{user}"}, "commands": object{"touch": object{"effect": "write", "permission": "ask"}},
	}))
	c := dial(t, object{"url": front.Base + "/mcp", "login": object{"client_id": provider.ClientID, "client_secret": provider.ClientSecret}, "answers": list{"accept", "decline", "accept"}})
	// A call and its answer go to different replicas, and after tools/list the other way round.
	c.ok("run", shell("touch", "one"))
	equal(t, "logins and questions", fmt.Sprint(c.seen().Logins, len(c.seen().Questions)), "1 1")
	c.tools()
	c.refused("run", shell("touch", "two"), "did not approve")
	c.ok("run", shell("touch", "three"))
	equal(t, "her files", outside(t, site.Outside+"/alice", "ls"), "one\nthree\n")
	equal(t, "questions and errors", fmt.Sprint(len(c.seen().Questions), c.seen().Errors), "3 []")
	for _, record := range site.Records(t) {
		equal(t, "the journal's user", record.User, "alice")
	}
}

func TestReplicasActAsOne(t *testing.T) {
	t.Parallel()
	site, front, sleep := mcptest.NewSite(t), mcptest.NewBalancer(t), mcptest.NewSleep()
	replicate(t, site, front, tokenFile(t, site), site.Policy(t, object{"commands": object{
		"echo": object{}, "cat": object{}, "sleep": object{}, "touch": object{"effect": "write", "permission": "ask"},
	}}))
	one, two := front.Replicas[0], front.Replicas[1]
	touch := stateless("run", shell("touch", "new"))
	touch["requestState"], touch["inputResponses"] = one.Request(t.Context(), alice, "tools/call", touch).ToolResult().RequestState, object{"approval": object{"action": "accept"}}
	equal(t, "alice's ticket, from bob", two.Request(t.Context(), bob, "tools/call", touch).ToolResult().ResultType, "input_required")
	equal(t, "the answer, to the other replica", two.Request(t.Context(), alice, "tools/call", touch).ToolResult().ResultType, "complete")
	equal(t, "the same again", one.Request(t.Context(), alice, "tools/call", touch).ToolResult().ResultType, "input_required")

	c := visit(t, front.Endpoint, alice)
	c.ok("register_allowlist", object{"toolName": "say", "executable": "echo", "argsPatterns": list{}})
	say := with(with(guarded("echo", "hi"), "toolName", "say"), "blockOnReplay", true)
	c.ok("guard_exec", say)
	c.refused("guard_exec", say, "made recently")
	cancelOverHTTP(t, front.Endpoint, alice)

	cat := c.ok("run", with(shell("cat"), "background", true)).ID
	for _, line := range (list{"one\n", "two\n"}) {
		c.readUntil(c.ok("process", with(process("write", cat), "stdin", line)), line)
	}
	for _, replica := range front.Replicas {
		contains(t, replica.Call(t.Context(), bob, "process", process("read", cat)).Text(), "no job")
		equal(t, "alice's list", len(replica.Call(t.Context(), alice, "process", object{"action": "list"}).Fields().Processes), 1)
	}
	for range 2 {
		c.ok("job_start", command("sleep", string(sleep)))
	}
	c.close()
	mcptest.Eventually(t, "jobs in both replicas end with their session", sleep.Ended)

	c = visit(t, front.Endpoint, alice)
	job := one.Call(t.Context(), alice, "job_start", command("sleep", string(sleep))).Fields().ID
	task := taskIn(t, one.Request(t.Context(), alice, "tools/call", withTasks(object{"name": "run", "arguments": shell("sleep", string(sleep))})))
	statusOfTask := func() string {
		return taskIn(t, two.Request(t.Context(), alice, "tasks/get", withTasks(object{"taskId": task.TaskID}))).Status
	}
	equal(t, "the task", statusOfTask(), "working")
	one.Kill()
	c.refused("job_read", object{"id": job}, "the replica that ran it has died")
	equal(t, "the list", c.ok("process", object{"action": "list"}).Processes[0].State, "lost")
	equal(t, "the task", statusOfTask(), "failed")
	equal(t, "the session goes on", c.ok("run", shell("echo", "hi")).Stdout, "hi\n")
}

func TestQuotasHoldAcrossReplicas(t *testing.T) {
	t.Parallel()
	site, front := mcptest.NewSite(t), mcptest.NewBalancer(t)
	replicate(t, site, front, tokenFile(t, site), site.Policy(t, quotaPolicy()))
	checkQuotas(t, front.Endpoint)
}

func TestTheStoreGoesAndComesBack(t *testing.T) {
	t.Parallel()
	site, front := mcptest.NewSite(t), mcptest.NewBalancer(t)
	store := replicate(t, site, front, tokenFile(t, site), "--allow-write=touch,cat")
	c := visit(t, front.Endpoint, alice)
	cat := c.ok("run", with(shell("cat"), "background", true)).ID
	store.Kill()
	for _, replica := range front.Replicas {
		contains(t, replica.Call(t.Context(), bob, "run", shell("touch", "new")).Text(), "shared state cannot be reached")
		equal(t, "a new session", replica.Send(t.Context(), "/mcp", initialize, bearer(bob)).Status, 503)
		equal(t, "what needs no state", replica.Request(t.Context(), bob, "tools/list", stateless("", nil)).Error, nil)
		mcptest.Eventually(t, "it says so", func() bool { return strings.Contains(replica.Log.String(), "calls are refused until") })
		contains(t, replica.Send(t.Context(), "/metrics", nil, bearer(bob)).Body, "spawnguard_state_up 0")
	}
	absent(t, site.Root+"/new")
	front.Replicas = append(front.Replicas, mcptest.Listen(t, site.Server(allSets, tokenFile(t, site), "--allow=cat", "--state=valkey://"+store.Address)))
	store.Start()
	for _, replica := range front.Replicas {
		mcptest.Eventually(t, "it is back", func() bool { return strings.Contains(replica.Log.String(), "is back") })
	}
	for range front.Replicas {
		c.readUntil(c.ok("process", with(process("write", cat), "stdin", "still here\n")), "still here")
	}
}

func TestAStoreWithTLSAndAPassword(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	newCertificate(t, site.Home)
	store := testbed.StartRedis(t, "--tls-port", "--tls-cert-file", site.Home+"/cert", "--tls-key-file", site.Home+"/key", "--tls-auth-clients", "no", "--requirepass", "sesame")
	trust, password := "SSL_CERT_FILE="+site.Home+"/cert", "SPAWNGUARD_STATE=rediss://:sesame@"+store.Address
	for said, env := range map[string]list{"listening": {trust, password}, "certificate": {password}, "NOAUTH": {trust, "SPAWNGUARD_STATE=rediss://" + store.Address}} {
		cmd := site.Server("--tools=agent", "--allow=echo", tokenFile(t, site))
		cmd.Env = append(env, site.Env...)
		s := mcptest.Listen(t, cmd)
		contains(t, s.Log.String(), said)
		equal(t, "the password is logged", strings.Contains(s.Log.String(), "sesame"), false)
		equal(t, said+": refused", s.Call(t.Context(), alice, "run", shell("echo")).IsError, said != "listening")
	}
}
