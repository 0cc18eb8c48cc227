package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/profiles"
)

func newTestReplica(t *testing.T) (r *replica, open func(user string) (string, *client)) {
	g, err := guard.New(&profiles.Policy{}, guard.Options{NoPool: true})
	if err != nil {
		t.Fatal(err)
	}
	s, err := New(g, Options{})
	if err != nil {
		t.Fatal(err)
	}
	r = s.newReplica()
	t.Cleanup(r.close)
	return r, func(user string) (string, *client) {
		id, c := r.newSession(&identity{user: user})
		if err := r.openSession(c); err != nil {
			t.Fatal(err)
		}
		return id, c
	}
}

func (r *replica) has(user, id string) bool {
	_, err := r.findSession(id, &identity{user: user})
	return err == nil
}

func TestAnIdleSessionGivesWay(t *testing.T) {
	r, open := newTestReplica(t)
	other, _ := open("other")
	busy, working := open("own")
	idle, _ := open("own")
	working.enter()
	defer working.leave()
	for range maxSessions - 1 {
		open("own")
	}
	if r.has("own", idle) || !r.has("own", busy) || !r.has("other", other) || len(r.clients) != maxSessions+1 {
		t.Errorf("the wrong session ended, leaving %d", len(r.clients))
	}
}

func TestASilentSessionEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, open := newTestReplica(t)
		go r.tidy(t.Context())
		silent, its := open("user")
		used, _ := open("user")
		for range 3 {
			if time.Sleep(sessionIdleTime / 2); !r.has("user", used) {
				t.Fatal("a session in use has ended")
			}
		}
		if r.has("user", silent) || its.ctx.Err() == nil {
			t.Error("the silent session lives")
		}
	})
}

func TestWhoHasMostJobsGivesWay(t *testing.T) {
	r, open := newTestReplica(t)
	keep := func(c *client, bytes int) *job {
		j := (&call{exchange: &exchange{link: &link{client: c}}}).newJob(&guard.Request{}, bytes)
		j.stdout.kept = make([]byte, bytes)
		if j.finish(); r.keepJob(j) != nil {
			t.Fatal("not kept")
		}
		return j
	}
	_, modest := open("modest")
	keep(modest, 1)
	keep(modest, 1)
	for i := range 6 {
		_, greedy := open(fmt.Sprint("greedy", i))
		for k := range 2 * maxOwnJobs {
			keep(greedy, map[bool]int{true: agentKeptBytes}[k > maxOwnJobs && i%2 == 0])
		}
	}
	total := 0
	for _, j := range r.jobs.jobs {
		total += j.keptBytes()
	}
	if own := r.jobs.where(func(j *job) bool { return j.starter == modest }); len(own) != 2 || len(r.jobs.jobs) > maxJobs || total > 3*maxOwnBytes+2 {
		t.Errorf("%d of %d jobs are the modest user's; %d bytes", len(own), len(r.jobs.jobs), total)
	}
}

func FuzzAccept(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"edit","arguments":{"action":"read","pth":"x"},"task":{}}}`,
		`[{"id":1e2,"method":"tasks/get","params":{"taskId":"x"}},{"id":"\ud800","result":null}]`, `{"method":"notifications/cancelled","params":{}}`,
	} {
		f.Add([]byte(seed))
	}
	g, _ := guard.New(&profiles.Policy{}, guard.Options{NoPool: true})
	s, _ := New(g, Options{ToolSets: []profiles.ToolSet{AgentTools}})
	f.Fuzz(func(t *testing.T, text []byte) {
		who := &identity{valid: t.Context()}
		c := s.newReplica().newClient("key", "", who)
		c.handshake.Store(&handshake{Version: []string{"2025-03-26", "2025-11-25"}[len(text)%2]})
		reply := (&link{client: c, who: who, open: &c.requests, send: func(wire.JSONRPCMessage) {}}).accept(t.Context(), text).complete()
		if encoded, err := json.Marshal(reply); err != nil || len(c.requests.cancels) > 0 || bytes.Contains(encoded, []byte("panic recovered")) {
			t.Errorf("%s, %v", encoded, err)
		}
	})
}
