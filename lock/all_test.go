package lock_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/memlock"
)

func assertAllFree(t *testing.T, locks *lock.Locker) {
	t.Helper()
	for holding := range locks.Held(t.Context()) {
		assert.Fail(t, "a lock is still held", holding.Name)
	}
}

// occupy holds a lock for d, as another process would.
func occupy(t *testing.T, backend lock.Backend, name string, d time.Duration) {
	t.Helper()
	_, err := backend.Acquire(t.Context(), lock.Request{Name: name, Owner: "other", Lease: d})
	require.NoError(t, err)
}

func evict(t *testing.T, backend *memlock.Backend, name string) {
	t.Helper()
	holding, _, _ := backend.Holder(t.Context(), name)
	removed, _ := backend.Evict(t.Context(), name, holding.Token)
	require.True(t, removed)
}

func mustNotRun(t *testing.T) func(context.Context) error {
	return func(context.Context) error { t.Error("the function ran"); return nil }
}

func TestDoAllInOppositeOrders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The delay lets each caller take its first lock before the other takes its second.
		slow := faulty{memlock.New(), func(context.Context, string) error { time.Sleep(time.Millisecond); return nil }}
		var wg sync.WaitGroup
		var inside sync.Mutex
		for _, names := range [][]string{{"a", "b"}, {"b", "a", "b"}} {
			locks, given := testkit.Locker(t, slow, lock.Config{}), names[0]
			wg.Go(func() {
				assert.NoError(t, locks.DoAll(t.Context(), names, func(ctx context.Context) error {
					if assert.True(t, inside.TryLock()) {
						defer inside.Unlock()
					}
					time.Sleep(time.Second)
					a, _ := lock.Fence(ctx, "a")
					b, _ := lock.Fence(ctx, "b")
					assert.True(t, 0 < a && a < b, "the tokens are %d and %d", a, b)
					return nil
				}, lock.WithWait(time.Minute)))
				assert.Equal(t, given, names[0], "the caller's slice keeps its order")
			})
		}
		wg.Wait()
	})
}

func TestDoAllSharesOneWaitAndKeepsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memlock.New()
		locks, names, start := testkit.Locker(t, backend, lock.Config{}), []string{"a", "b", "c"}, time.Now()
		occupy(t, backend, "a", 7*time.Second)
		occupy(t, backend, "c", 14*time.Second)
		err := locks.DoAll(t.Context(), names, mustNotRun(t), lock.WithWait(10*time.Second))
		assert.ErrorIs(t, err, lock.ErrBusy)
		assert.ErrorContains(t, err, `"c"`)
		assert.Equal(t, 10*time.Second, time.Since(start))
		time.Sleep(4 * time.Second)
		assertAllFree(t, locks)
		assert.NoError(t, locks.DoAll(t.Context(), names, nothing, lock.WithWait(0)))
	})
}

func TestDoAllLosesAnyLock(t *testing.T) {
	names := []string{"a", "b", "c"}
	for _, name := range names {
		synctest.Test(t, func(t *testing.T) {
			backend := memlock.New()
			locks := testkit.Locker(t, backend, lock.Config{})
			err := locks.DoAll(t.Context(), names, func(ctx context.Context) error {
				evict(t, backend, name)
				testkit.Recv(t, ctx.Done())
				assert.ErrorIs(t, context.Cause(ctx), lock.ErrLeaseLost)
				return errBoom
			})
			assert.ErrorIs(t, err, errBoom)
			assert.ErrorIs(t, err, lock.ErrLeaseLost)
			assert.ErrorContains(t, err, strconv.Quote(name))
			assertAllFree(t, locks)
		})
	}
}

func TestDoAllLosesALockWhileItWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memlock.New()
		locks := testkit.Locker(t, backend, lock.Config{})
		occupy(t, backend, "b", time.Hour)
		result := testkit.Go(func() error { return locks.DoAll(t.Context(), []string{"a", "b"}, mustNotRun(t)) })
		synctest.Wait()
		evict(t, backend, "a")
		assert.ErrorIs(t, testkit.Recv(t, result), lock.ErrLeaseLost)
	})
}

func TestDoAllReleasesAfterAPanicAndReenters(t *testing.T) {
	locks := testkit.Locker(t, memlock.New(), lock.Config{})
	assert.Panics(t, func() {
		_ = locks.DoAll(t.Context(), []string{"a", "b"}, func(ctx context.Context) error {
			assert.NoError(t, locks.DoAll(ctx, []string{"b", "c"}, nothing, lock.Reentrant(), lock.WithWait(0)))
			assert.NoError(t, ctx.Err())
			panic(errBoom)
		})
	})
	assertAllFree(t, locks)
}

func TestDoAllRefusesBeforeItTakesAnything(t *testing.T) {
	var many []string
	for i := range 101 {
		many = append(many, strconv.Itoa(i))
	}
	untouched := testkit.Locker(t, failing(memlock.New(), "acquire"), lock.Config{})
	for _, names := range [][]string{nil, {"a", ""}, {"a", "b" + string(make([]byte, 1024))}, many} {
		assert.ErrorIs(t, untouched.DoAll(t.Context(), names, mustNotRun(t)), lock.ErrInvalid)
	}
	assert.ErrorIs(t, untouched.DoAll(t.Context(), many[:2], mustNotRun(t), lock.WithWait(-1)), lock.ErrInvalid)
	many[100] = many[0]
	assert.NoError(t, testkit.Locker(t, memlock.New(), lock.Config{}).DoAll(t.Context(), many, nothing))
}
