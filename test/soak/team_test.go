package soak_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// A team is many users behind a balancer over three replicas and a store.
type team struct {
	t     *testing.T
	front *mcptest.Balancer
	// excuses are the errors that the fault of the moment may cause.
	excuses                []string
	started, done, excused atomic.Int64
	// answered has the user of each tag whose call got a result.
	answered sync.Map
}

type member struct {
	*team
	name string
	// session has the headers of one, for every other user. The rest have none.
	hasSession bool
	session    []string
}

func TestATeam(t *testing.T) {
	users, turns := 12, 5
	if os.Getenv("SPAWNGUARD_SOAK") == "full" {
		users, turns = 200, 10
	}
	crew, store, site := &team{t: t, front: mcptest.NewBalancer(t)}, testbed.StartRedis(t, "--port"), mcptest.NewSite(t)
	var members []*member
	var tokens strings.Builder
	for i := range users {
		members = append(members, &member{team: crew, name: fmt.Sprintf("user%03d", i), hasSession: i%2 == 0})
		fmt.Fprintln(&tokens, members[i].name+":", members[i].token())
	}
	var machines []mcptest.Site
	for range 3 {
		machine := *mcptest.NewSite(t)
		machine.Env = append(machine.Env, "SPAWNGUARD_TOKEN="+tokens.String())
		crew.front.Replicas = append(crew.front.Replicas, mcptest.Listen(t, machine.Server("--tools=agent", "--job-timeout=5m", "--state=redis://"+store.Address, machine.Policy(t, object{
			"allowedRoots": []string{site.Root + "/{user}"}, "timeoutMs": 120_000, "users": object{"*": object{"maxConcurrent": 2}},
			"commands": object{"echo": object{}, "cat": object{}, "ls": object{}, "sh": object{"effect": "write"}, "printf": object{"permission": "ask"}},
		}))))
		machines = append(machines, machine)
	}
	// round strikes when a third of its turns have begun.
	round := func(what string, strike func(), excuses ...string) {
		crew.excuses = excuses
		began, done, excused, at := time.Now(), crew.done.Load(), crew.excused.Load(), crew.started.Load()+int64(users*turns/3)
		var working sync.WaitGroup
		for _, m := range members {
			working.Go(func() {
				for range turns {
					n := crew.started.Add(1)
					if n == at && strike != nil {
						strike()
					}
					m.takeTurn(n)
				}
			})
		}
		working.Wait()
		t.Logf("%s: %d calls answered and %d failed aloud, in %v", what, crew.done.Load()-done, crew.excused.Load()-excused, time.Since(began).Round(time.Second))
		if what == "the store is killed" && crew.excused.Load() == excused {
			t.Error("no call was refused")
		}
	}
	round("all is well", nil)
	round("a replica is killed", crew.front.Replicas[0].Kill, "502", "has died")
	round("the store is killed", store.Kill, "shared state cannot be reached")
	store.Start()
	for _, replica := range crew.front.Replicas[1:] {
		mcptest.Eventually(t, "the replica has recovered", func() bool { return strings.Contains(replica.Log.String(), "is back") })
	}
	round("the store is back", nil)

	recorded := map[string]string{}
	for _, machine := range machines {
		for _, record := range machine.Records(t) {
			for _, arg := range record.Args {
				if _, rest, tagged := strings.Cut(arg, tagPrefix); tagged && record.Outcome != nil {
					recorded[tagPrefix+rest] = record.User
				}
			}
		}
	}
	for tag, user := range crew.answered.Range {
		if recorded[tag.(string)] != user {
			t.Errorf("%s of %s is in no journal under that name", tag, user)
		}
	}
}

func (m *member) token() string { return "the-token-of-" + m.name }

func (m *member) takeTurn(n int64) {
	tag := fmt.Sprint(tagPrefix, n, ".")
	expect := func(got string, ok bool, want string) {
		if ok && got != want {
			m.t.Errorf("%s of %s: got %q, want %q", tag, m.name, got, want)
		} else if ok {
			m.answered.Store(tag, m.name)
		}
	}
	switch n % 5 {
	case 0:
		f, ok := m.call("run", object{"command": []string{"sh", "-c", `echo $0 > $0; cat ../*/$0; ls ..`, tag}})
		expect(f.Stdout, ok, tag+"\n"+m.name+"\n")
	case 1:
		if _, ok := m.call("edit", object{"action": "create", "path": tag, "content": tag}); ok {
			f, ok := m.call("edit", object{"action": "read", "path": tag})
			expect(f.Content, ok, tag)
		}
	case 2:
		f, ok := m.call("run", object{"command": []string{"sh", "-c", `read line; echo $0 $line`, tag}, "background": true})
		next, shown := object{"action": "write", "id": f.ID, "stdin": m.name + "\n"}, ""
		for ok && f.State == "running" {
			f, ok = m.call("process", next)
			next, shown = object{"action": "read", "id": f.ID}, shown+f.Stdout
		}
		expect(shown, ok, tag+" "+m.name+"\n")
	case 3:
		params := mcptest.Stateless("run", object{"command": []string{"printf", tag}})
		asked := m.front.Request(m.t.Context(), m.token(), "tools/call", params).ToolResult()
		if _, ok := m.judge(asked); ok {
			params["requestState"], params["inputResponses"] = asked.RequestState, object{"approval": object{"action": "accept"}}
			f, ok := m.judge(m.front.Request(m.t.Context(), m.token(), "tools/call", params).ToolResult())
			expect(f.Stdout, ok, tag)
		}
	default:
		f, ok := m.call("run", object{"command": []string{"echo", tag}})
		expect(f.Stdout, ok, tag+"\n")
	}
}

func (m *member) call(tool string, args object) (mcptest.Fields, bool) {
	if !m.hasSession {
		return m.judge(m.front.Call(m.t.Context(), m.token(), tool, args))
	}
	send := func(method string, params object) mcptest.Response {
		body, _ := json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
		return m.front.Send(m.t.Context(), "/mcp", body, append(m.session, mcptest.Bearer(m.token()))...)
	}
	if m.session == nil {
		opened := send("initialize", object{"protocolVersion": "2025-11-25", "capabilities": object{}, "clientInfo": object{"name": "soak", "version": "1"}})
		if _, ok := m.judge(opened.Message().ToolResult()); !ok {
			return mcptest.Fields{}, false
		}
		m.session = []string{"Mcp-Session-Id: " + opened.Header.Get("Mcp-Session-Id")}
	}
	reply := send("tools/call", object{"name": tool, "arguments": args})
	if reply.Status == 404 { // only the dead replica knew of it when the store lost it
		m.session = nil
		return m.call(tool, args)
	}
	return m.judge(reply.Message().ToolResult())
}

// judge reports whether a call has succeeded.
func (m *member) judge(result mcptest.Result) (mcptest.Fields, bool) {
	if result.Error == nil && !result.IsError {
		m.done.Add(1)
		return result.Fields(), true
	}
	m.excused.Add(1)
	// A replica's bound on jobs can be reached at any time.
	if !slices.ContainsFunc(append([]string{"running 64 jobs already"}, m.excuses...), func(excuse string) bool { return strings.Contains(result.String(), excuse) }) {
		m.t.Errorf("%s: %v", m.name, result)
	}
	return mcptest.Fields{}, false
}
