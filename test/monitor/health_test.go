package monitor_test

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/memlock"
	"github.com/onceward/onceward/lock/redislock"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/monitor"
	"github.com/onceward/onceward/test/testserver"
)

func status(t *testing.T, m *monitor.Monitor) (int, monitor.Report) {
	reply := httptest.NewRecorder()
	m.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/healthz", nil))
	var report monitor.Report
	require.NoError(t, json.Unmarshal(reply.Body.Bytes(), &report))
	return reply.Code, report
}

type countingBackend struct {
	*memlock.Backend
	scans atomic.Int32
}

func (c *countingBackend) Held(ctx context.Context) iter.Seq2[lock.Holding, error] {
	c.scans.Add(1)
	return c.Backend.Held(ctx)
}

func TestContentionIsHealthyAndALongHoldIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, _ := open(t, monitor.Config{})
		backend := &countingBackend{Backend: memlock.New()}
		locks, _ := lock.New(backend, lock.Config{Holder: "pod\x1b", Observer: m.Locker("stock")})
		m.WatchLocker("stock", locks)
		lease, _ := locks.Acquire(t.Context(), "a b")
		for range 50 {
			_ = locks.TryDo(t.Context(), "a b", succeed)
			code, _ := status(t, m)
			assert.Equal(t, http.StatusOK, code)
			time.Sleep(time.Second)
		}
		assert.EqualValues(t, 1, backend.scans.Load())
		assert.Equal(t, monitor.Rate{Calls: 51, Success: 1}, m.Health(t.Context()).Rates[0].Acquire)

		time.Sleep(time.Hour)
		code, report := status(t, m)
		assert.Equal(t, http.StatusServiceUnavailable, code)
		assert.Equal(t, &monitor.Locks{Held: 1, TooLong: 1, Suspects: []string{`a%20b held by pod\x1b`}}, report.Probes[0].Locks)
		require.NoError(t, lease.Release(t.Context()))

		for i := range 10_001 {
			_, _ = backend.Acquire(t.Context(), lock.Request{Name: strconv.Itoa(i), Lease: time.Hour})
		}
		time.Sleep(time.Minute)
		assert.Equal(t, &monitor.Locks{Held: 10_000, Partial: true}, m.Health(t.Context()).Probes[0].Locks)
	})
}

func TestALockHeldForGoodIsHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, scrape := open(t, monitor.Config{})
		backend := memlock.New()
		leader, _ := lock.New(backend, lock.Config{})
		standby, _ := lock.New(backend, lock.Config{})
		m.WatchLocker("election", standby)
		require.NoError(t, leader.Do(t.Context(), "leader", func(context.Context) error {
			time.Sleep(2 * time.Hour)
			code, report := status(t, m)
			assert.Equal(t, http.StatusOK, code)
			assert.Equal(t, &monitor.Locks{Held: 1}, report.Probes[0].Locks)
			assert.Contains(t, scrape(), `onceward_locks_held_too_long{locker="election"} 0`)
			return nil
		}, lock.Indefinite()))
	})
}

func TestFailedCallsLeaveTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, _ := open(t, monitor.Config{})
		guard := testkit.Guard(t, testkit.Flaky{Store: memstore.New(), Before: func(_ context.Context, _, id string) error {
			if len(id) == 1 {
				return errBoom
			}
			return nil
		}}, middleware.Config{Observer: m.Guard})
		for i := range 40 {
			_, _ = guard.Do(t.Context(), strconv.Itoa(i), succeed)
		}
		code, report := status(t, m)
		assert.Equal(t, http.StatusServiceUnavailable, code)
		assert.Equal(t, []monitor.Rates{{Kind: "scope", Name: "test", Acquire: monitor.Rate{Calls: 40, Success: 0.75}, Release: monitor.Rate{Calls: 30, Success: 1}}}, report.Rates)
		time.Sleep(time.Minute)
		assert.True(t, m.Health(t.Context()).Healthy)
	})
}

func TestRedisThatHangsOrHasALockWithoutExpiry(t *testing.T) {
	server := testserver.Redis(t)
	client := testserver.RedisClient(t, server.Addr)
	store, _ := redisstore.New(client, redisstore.Config{})
	backend, _ := redislock.New(client, redislock.Config{})
	locks, _ := lock.New(backend, lock.Config{})
	m, scrape := open(t, monitor.Config{CacheFor: time.Millisecond})
	m.WatchStore("redis", store)
	m.WatchLocker("stock", locks)
	_, err := backend.Acquire(t.Context(), lock.Request{Name: "n", Owner: "o", Lease: time.Hour})
	require.NoError(t, err)
	require.NoError(t, client.Persist(t.Context(), client.Keys(t.Context(), "onceward/lock:*").Val()[0]).Err())
	testkit.Until(t, "the lock is reported", func() bool { return strings.Contains(scrape(), `onceward_locks_held_too_long{locker="stock"} 1`) })
	require.NoError(t, server.Pause())
	testkit.Until(t, "the store is reported", func() bool { return m.Health(t.Context()).Probes[0].Error != "" })
}
