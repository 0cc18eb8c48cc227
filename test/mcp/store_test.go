package mcp_test

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spawnguard/spawnguard/internal/state"
	"github.com/spawnguard/spawnguard/internal/state/redis"
	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestRedisActsAsMemoryDoes(t *testing.T) {
	t.Parallel()
	options, err := redis.Options("redis://" + testbed.StartRedis(t, "--port").Address + "/3")
	must(t, err)
	shared := redis.Open(options, redis.Replica{Name: "test", Receive: func([]byte) {}, Connected: func(state.Store) {}, Warn: func(line string) { t.Error(line) }})
	defer shared.Close()
	stores := []state.Store{new(state.Memory), shared}
	rapid.Check(t, func(t *rapid.T) {
		table := state.Table{
			Key: rand.Text(), Capacity: rapid.IntRange(0, 3).Draw(t, "capacity"), Evicts: rapid.Bool().Draw(t, "evicts"),
			Lifetime: rapid.SampledFrom([]time.Duration{0, time.Hour}).Draw(t, "lifetime"),
		}
		for range 15 {
			step, name, value := rapid.IntRange(0, 9).Draw(t, "step"), rapid.StringMatching("[a-d]?").Draw(t, "name"), rapid.String().Draw(t, "value")
			var outcomes [2]string
			for i, store := range stores {
				switch step {
				case 0:
					outcomes[i] = fmt.Sprint(store.Get(table, name))
				case 1, 2:
					outcomes[i] = fmt.Sprint(store.Renew(table, name))
				case 3:
					outcomes[i] = fmt.Sprint(store.Take(table, name))
				case 4:
					outcomes[i] = fmt.Sprint(store.Drop(table))
				default:
					outcomes[i] = fmt.Sprint(store.Put(table, name, value))
				}
				outcomes[i] += fmt.Sprint(store.List(table))
			}
			if outcomes[0] != outcomes[1] {
				t.Fatalf("in memory %q, and in Redis %q", outcomes[0], outcomes[1])
			}
		}
	})
	for _, store := range stores {
		brief := state.Table{Key: "brief", Lifetime: 200 * time.Millisecond, Capacity: 2}
		_, err := store.Put(brief, "left", "")
		must(t, err)
		mcptest.Eventually(t, "an entry expires beside one that is renewed", func() bool {
			found, err := store.Put(brief, "renewed", "")
			return err == nil && found.Size == 1
		})
	}
}
