package bench

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"time"

	bsm "github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/internal/identity"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/monitor"
	"github.com/onceward/onceward/test/testserver"
)

const day = 24 * time.Hour

// contender guards an empty handler for one id. It fails if the id is locked.
type contender struct {
	name string
	do   func(id string) error
}

var (
	ctx       = context.Background()
	errLocked = errors.New("locked")
	unlock    = redis.NewScript(`if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0`)
)

func nothing(context.Context) error { return nil }

// client has a connection for each worker of an unpipelined contender.
func client(b *testing.B, addr string) *redis.Client {
	c := redis.NewClient(&redis.Options{Addr: addr, PoolSize: 256})
	b.Cleanup(func() { _ = c.Close() })
	return c
}

// steps is the recipe by hand: check, lock, check again, mark, unlock.
func steps(done func(id string) (bool, error), mark func(id string) error, lock func(id string) (unlock func() error, _ error)) func(string) error {
	return func(id string) error {
		if seen, err := done(id); seen || err != nil {
			return err
		}
		unlock, err := lock(id)
		if err != nil {
			return err
		}
		seen, err := done(id)
		if !seen && err == nil {
			err = mark(id)
		}
		return errors.Join(err, unlock())
	}
}

func onGoRedis(c *redis.Client, lock func(id string) (func() error, error)) func(string) error {
	return steps(
		func(id string) (bool, error) { n, err := c.Exists(ctx, "done:"+id).Result(); return n > 0, err },
		func(id string) error { return c.Set(ctx, "done:"+id, "1", day).Err() },
		lock)
}

func fiveCalls(b *testing.B, addr string) contender {
	c := client(b, addr)
	return contender{"five calls", onGoRedis(c, func(id string) (func() error, error) {
		token := identity.Owner()
		if ok, err := c.SetNX(ctx, "lock:"+id, token, time.Minute).Result(); !ok {
			return nil, cmp.Or(err, errLocked)
		}
		return func() error { return unlock.Run(ctx, c, []string{"lock:" + id}, token).Err() }, nil
	})}
}

func withRedsync(b *testing.B, addr string) contender {
	c := client(b, addr)
	locks := redsync.New(goredis.NewPool(c))
	return contender{"redsync", onGoRedis(c, func(id string) (func() error, error) {
		m := locks.NewMutex("lock:"+id, redsync.WithExpiry(time.Minute))
		return func() error { _, err := m.UnlockContext(ctx); return err }, m.TryLockContext(ctx)
	})}
}

func withRedislock(b *testing.B, addr string) contender {
	c := client(b, addr)
	locks := bsm.New(c)
	return contender{"bsm/redislock", onGoRedis(c, func(id string) (func() error, error) {
		l, err := locks.Obtain(ctx, "lock:"+id, time.Minute, nil)
		return func() error { return l.Release(ctx) }, err
	})}
}

// withRueidislock has its fastest settings: one key, and its own pipelining client.
func withRueidislock(b *testing.B, addr string) contender {
	locks, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{InitAddress: []string{addr}, ForceSingleClient: true},
		KeyMajority:  1, NoLoopTracking: true, KeyValidity: time.Minute, TryNextAfter: 5 * time.Second,
	})
	require.NoError(b, err)
	b.Cleanup(locks.Close)
	c := locks.Client()
	return contender{"rueidislock", steps(
		func(id string) (bool, error) { return c.Do(ctx, c.B().Exists().Key("done:"+id).Build()).AsBool() },
		func(id string) error {
			return c.Do(ctx, c.B().Set().Key("done:"+id).Value("1").Ex(day).Build()).Error()
		},
		func(id string) (func() error, error) {
			_, release, err := locks.TryWithContext(ctx, id)
			return func() error { release(); return nil }, err
		})}
}

func bareSetNX(b *testing.B, addr string) contender {
	c := client(b, addr)
	return contender{"bare SETNX", func(id string) error { return c.SetNX(ctx, "done:"+id, "1", day).Err() }}
}

func exists(b *testing.B, addr string) contender {
	c := client(b, addr)
	return contender{"EXISTS", func(id string) error {
		if n, err := c.Exists(ctx, "onceward:bench:"+id).Result(); n == 0 {
			return cmp.Or(err, errors.New("not a duplicate"))
		}
		return nil
	}}
}

// floor is the guard's two SETs through go-redis's own automatic pipelines.
func floor(b *testing.B, addr string) contender {
	c, err := client(b, addr).AutoPipeline()
	require.NoError(b, err)
	return contender{"floor", func(id string) error {
		key := "onceward:bench:" + id
		if err := c.SetNX(ctx, key, "claimed", day).Err(); err != nil {
			return err
		}
		return c.Set(ctx, key, "1", day).Err()
	}}
}

func newGuard(b *testing.B, addr string, cfg middleware.Config) *middleware.Guard {
	store, err := redisstore.New(testserver.RedisClient(b, addr), redisstore.Config{})
	require.NoError(b, err)
	cfg.Scope = cmp.Or(cfg.Scope, "bench")
	return testkit.Guard(b, store, cfg)
}

func guarded(name string, guard *middleware.Guard, want middleware.Outcome) contender {
	return contender{name, func(id string) error {
		if outcome, err := guard.Do(ctx, id, nothing); outcome != want {
			return errors.Join(errors.New(outcome.String()), err)
		}
		return nil
	}}
}

func onceward(b *testing.B, addr string) contender {
	return guarded("Onceward", newGuard(b, addr, middleware.Config{}), middleware.Handled)
}

func withMetrics(b *testing.B, addr string) contender {
	m, err := monitor.New(prometheus.NewRegistry(), monitor.Config{})
	require.NoError(b, err)
	return guarded("Onceward with metrics", newGuard(b, addr, middleware.Config{Observer: m.Guard}), middleware.Handled)
}
