// Package redis keeps a server's state in Redis or Valkey, for all its replicas.
package redis

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/spawnguard/spawnguard/internal/state"
)

const (
	// prefix has the version of all that is stored and sent.
	prefix = "spawnguard:1:"
	// patience is how long the store may take to answer.
	patience  = 5 * time.Second
	retryTime = 100 * time.Millisecond
)

//go:embed table.lua
var tableScript string

// A Replica is the process that uses a [Store].
type Replica struct {
	Name string
	// Receive gets the messages to Name and to everyone. It must not block.
	Receive func(message []byte)
	// Connected is called with each new connection, before others can use the store.
	Connected func(state.Store)
	// Warn is told when the store goes, and when it is back.
	Warn func(line string)
}

// A Store is a [state.Store] that connects again whenever it must. While it could
// miss a message, it refuses everything with [state.ErrDown].
type Store struct {
	client   *goredis.Client
	script   *goredis.Script
	channels string
	up       atomic.Bool
	// Close disconnects.
	Close func()
}

// Options reads a URL such as rediss://:PASSWORD@HOST:6379/0. Its error has no password.
func Options(address string) (*goredis.Options, error) {
	if rest, isValkey := strings.CutPrefix(address, "valkey"); isValkey {
		address = "redis" + rest
	}
	options, err := goredis.ParseURL(address)
	if _, repeatsIt := errors.AsType[*url.Error](err); repeatsIt {
		err = errors.New("it cannot be read as one")
	}
	if err != nil {
		return nil, fmt.Errorf("the shared state needs a URL such as redis://HOST:6379, or rediss://HOST:6379 for TLS: %w", err)
	}
	// A step that is sent twice would find its own entry, and call itself a replay.
	options.MaxRetries, options.DialerRetries = -1, 1
	options.DialTimeout, options.ReadTimeout = cmp.Or(options.DialTimeout, patience), cmp.Or(options.ReadTimeout, patience)
	return options, nil
}

// Open returns after the first attempt to connect, whether that worked or not.
func Open(options *goredis.Options, replica Replica) *Store {
	logging.Disable() // it would print each attempt
	ctx, stop := context.WithCancel(context.Background())
	// Channels, unlike keys, are common to all of a store's databases.
	s := &Store{client: goredis.NewClient(options), script: goredis.NewScript(tableScript), channels: fmt.Sprint(prefix, options.DB, ":")}
	tried, ended := make(chan struct{}), make(chan struct{})
	s.Close = func() {
		stop()
		<-ended
		_ = s.client.Close()
	}
	go func() {
		defer close(ended)
		s.stayConnected(ctx, replica, sync.OnceFunc(func() { close(tried) }))
	}()
	<-tried
	return s
}

func (s *Store) stayConnected(ctx context.Context, replica Replica, tried func()) {
	where, warned := "the shared state at "+s.client.Options().Addr, false
	for {
		err := s.listen(ctx, replica, func() {
			// A second handle, which is up while this one is not yet.
			early := &Store{client: s.client, script: s.script, channels: s.channels}
			early.up.Store(true)
			replica.Connected(early)
			if s.up.Store(true); warned {
				replica.Warn(where + " is back")
			}
			warned = false
			tried()
		})
		if s.up.Store(false); ctx.Err() != nil {
			return
		}
		if !warned {
			replica.Warn(fmt.Sprintf("%s cannot be reached (%v); calls are refused until it can", where, err))
		}
		warned = true
		tried()
		time.Sleep(retryTime)
	}
}

// listen returns when the connection has failed.
func (s *Store) listen(ctx context.Context, replica Replica, connected func()) error {
	if err := s.client.Ping(ctx).Err(); err != nil {
		return err
	}
	// This fails while the store loads its data, or if it is another's read-only copy.
	if _, err := s.run("take", state.Table{Key: "probe"}, "", ""); err != nil {
		return err
	}
	subscription := s.client.Subscribe(ctx, s.channels+state.Everyone, s.channels+replica.Name)
	defer func() { _ = subscription.Close() }()
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()
	for pinged := false; ; {
		received, err := subscription.ReceiveTimeout(ctx, patience)
		if pinged = os.IsTimeout(err) && !pinged; pinged {
			err = subscription.Ping(ctx)
		}
		if err != nil {
			return err
		}
		switch received := received.(type) {
		case *goredis.Subscription:
			if received.Channel == s.channels+replica.Name {
				connected()
			}
		case *goredis.Message:
			replica.Receive([]byte(received.Payload))
		}
	}
}

// Up reports whether the store can be used.
func (s *Store) Up() bool { return s.up.Load() }

func (s *Store) run(step string, t state.Table, name, value string) ([]string, error) {
	keys := []string{prefix + "ages:" + t.Key, prefix + "values:" + t.Key}
	return s.script.Run(context.Background(), s.client, keys, step, name, value, t.Lifetime.Milliseconds(), t.Capacity, t.Evicts).StringSlice()
}

// attempt passes on what the store says, but not where it is, which is no client's business.
func attempt[T any](s *Store, do func() (T, error)) (result T, err error) {
	if !s.Up() {
		return result, state.ErrDown
	}
	result, err = do()
	if refusal, ok := errors.AsType[goredis.Error](err); ok {
		return result, fmt.Errorf("%w (%w)", state.ErrDown, refusal)
	} else if err != nil {
		return result, state.ErrDown
	}
	return result, nil
}

func (s *Store) step(step string, t state.Table, name, value string) (state.Found, error) {
	reply, err := attempt(s, func() ([]string, error) { return s.run(step, t, name, value) })
	if err != nil {
		return state.Found{}, err
	}
	size, _ := strconv.Atoi(reply[2])
	if reply[0] == "full" {
		err = state.ErrFull
	}
	return state.Found{Value: reply[1], Present: reply[0] == "present", Size: size}, err
}

func (s *Store) Get(t state.Table, name string) (state.Found, error) {
	return s.step("get", t, name, "")
}

func (s *Store) Renew(t state.Table, name string) (state.Found, error) {
	return s.step("renew", t, name, "")
}

func (s *Store) Take(t state.Table, name string) (state.Found, error) {
	return s.step("take", t, name, "")
}

func (s *Store) Put(t state.Table, name, value string) (state.Found, error) {
	return s.step("put", t, name, value)
}

func (s *Store) Drop(t state.Table) error {
	_, err := s.step("drop", t, "", "")
	return err
}

func (s *Store) List(t state.Table) (entries []state.Entry, err error) {
	reply, err := attempt(s, func() ([]string, error) { return s.run("list", t, "", "") })
	for i := 0; i+1 < len(reply); i += 2 {
		entries = append(entries, state.Entry{Name: reply[i], Value: reply[i+1]})
	}
	return entries, err
}

func (s *Store) Send(replica string, message []byte) (bool, error) {
	listeners, err := attempt(s, func() (int64, error) {
		return s.client.Publish(context.Background(), s.channels+replica, message).Result()
	})
	return listeners > 0, err
}
