package mcp

import (
	"testing"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/profiles"
)

func TestAnIdleSessionGivesWay(t *testing.T) {
	g, err := guard.New(&profiles.Policy{}, guard.Options{NoPool: true})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	clients := newHTTPClients(&Server{guard: g}, 2)
	defer clients.close()
	other, own := tokenSessions{clients, 1}.Generate(), tokenSessions{clients, 0}
	busy, idle := own.Generate(), own.Generate()
	working := clients.sessions[busy].client
	working.enter()
	defer working.leave()
	for range maxSessions - 1 {
		if !clients.makeRoom(0) {
			t.Fatal("no room")
		}
		own.Generate()
	}
	if clients.find(idle, 0) != nil || clients.find(busy, 0) == nil || clients.find(other, 1) == nil || clients.count() != maxSessions+1 {
		t.Errorf("the wrong session ended, leaving %d", clients.count())
	}
}
