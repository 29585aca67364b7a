package lock_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/memlock"
)

var errBoom = errors.New("boom")

func nothing(context.Context) error { return nil }

// faulty asks before ahead of each call. An error takes the call's place.
type faulty struct {
	lock.Backend
	before func(ctx context.Context, op string) error
}

func (f faulty) Acquire(ctx context.Context, req lock.Request) (lock.Grant, error) {
	if err := f.before(ctx, "acquire"); err != nil {
		return lock.Grant{}, err
	}
	return f.Backend.Acquire(ctx, req)
}

func (f faulty) Renew(ctx context.Context, req lock.Request) (lock.Grant, error) {
	if err := f.before(ctx, "renew"); err != nil {
		return lock.Grant{}, err
	}
	return f.Backend.Renew(ctx, req)
}

func (f faulty) Release(ctx context.Context, req lock.Request) error {
	if err := f.before(ctx, "release"); err != nil {
		return err
	}
	return f.Backend.Release(ctx, req)
}

func failing(backend lock.Backend, ops ...string) lock.Backend {
	return faulty{backend, func(_ context.Context, op string) error {
		if slices.Contains(ops, op) {
			return errBoom
		}
		return nil
	}}
}

func TestErrorsAreToldApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, backend := t.Context(), memlock.New()
		lease, err := testkit.Locker(t, failing(backend, "renew"), lock.Config{}).Acquire(ctx, "n")
		require.NoError(t, err)
		got := map[error]error{
			lock.ErrBusy:        testkit.Locker(t, backend, lock.Config{}).TryDo(ctx, "n", nothing),
			lock.ErrUnavailable: testkit.Locker(t, failing(backend, "acquire"), lock.Config{}).Do(ctx, "n", nothing),
		}
		time.Sleep(time.Minute)
		got[lock.ErrLeaseLost] = lease.Release(ctx)
		for want, err := range got {
			for kind := range got {
				assert.Equal(t, kind == want, errors.Is(err, kind), "whether %q is %q", err, kind) //nolint:errorlint // They are the sentinels.
			}
		}
	})
}

func TestDoReportsTheWorkNotTheRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks := testkit.Locker(t, failing(memlock.New(), "release", "renew"), lock.Config{})
		assert.NoError(t, locks.Do(t.Context(), "a", nothing))
		err := locks.Do(t.Context(), "b", func(ctx context.Context) error { <-ctx.Done(); return errBoom })
		assert.ErrorIs(t, err, errBoom)
		assert.ErrorIs(t, err, lock.ErrLeaseLost)
	})
}

func TestPanicReleases(t *testing.T) {
	locks := testkit.Locker(t, memlock.New(), lock.Config{})
	assert.PanicsWithValue(t, "x", func() { _ = locks.Do(t.Context(), "n", func(context.Context) error { panic("x") }) })
	assert.NoError(t, locks.TryDo(t.Context(), "n", nothing))
}

func TestHolderIsCancelledBeforeAnotherEnters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memlock.New()
		hung := faulty{backend, func(ctx context.Context, op string) error {
			if op == "renew" {
				time.Sleep(time.Minute) // It ignores its context, as a client may.
			}
			return ctx.Err()
		}}
		lease, err := testkit.Locker(t, hung, lock.Config{}).Acquire(t.Context(), "n", lock.WithLease(10*time.Second))
		require.NoError(t, err)
		assert.Equal(t, 9*time.Second, lease.Remaining())
		require.NoError(t, testkit.Locker(t, backend, lock.Config{}).Do(t.Context(), "n", func(context.Context) error {
			assert.ErrorIs(t, context.Cause(lease.Context()), lock.ErrLeaseLost)
			return nil
		}))
		assert.Zero(t, lease.Remaining())
		assert.ErrorIs(t, lease.Release(t.Context()), lock.ErrLeaseLost)
		time.Sleep(time.Minute)
	})
}

func TestContendersQueueLocallyAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			acquires atomic.Int32
			order    []int
			wg       sync.WaitGroup
		)
		locks := testkit.Locker(t, faulty{memlock.New(), func(_ context.Context, op string) error {
			if op == "acquire" {
				acquires.Add(1)
			}
			return nil
		}}, lock.Config{})
		for i := range 5 {
			wg.Go(func() {
				assert.NoError(t, locks.Do(t.Context(), "n", func(context.Context) error {
					order = append(order, i)
					time.Sleep(time.Hour)
					return nil
				}))
			})
			synctest.Wait()
		}
		wg.Wait()
		assert.Equal(t, []int{0, 1, 2, 3, 4}, order)
		assert.EqualValues(t, 5, acquires.Load())
	})
}

func TestPerCallTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var renewals atomic.Int32
		ctx, backend, start := t.Context(), memlock.New(), time.Now()
		a := testkit.Locker(t, backend, lock.Config{Observer: func(e lock.Event) {
			if e.Kind == lock.EventRenewed {
				renewals.Add(1)
			}
		}})
		lease, err := a.Acquire(ctx, "n", lock.WithLease(10*time.Second), lock.WithRenewEvery(time.Second), lock.WithMaxHold(20500*time.Millisecond))
		require.NoError(t, err)
		for _, locks := range []*lock.Locker{a, testkit.Locker(t, backend, lock.Config{})} {
			assert.ErrorIs(t, locks.Do(ctx, "n", nothing, lock.WithWait(3*time.Second)), lock.ErrBusy)
		}
		assert.Equal(t, 6*time.Second, time.Since(start))

		require.NoError(t, a.Do(ctx, "n", nothing))
		assert.Equal(t, 30*time.Second, time.Since(start), "one lease after the last renewal")
		assert.EqualValues(t, 20, renewals.Load())
		assert.ErrorIs(t, context.Cause(lease.Context()), lock.ErrLeaseLost)
		assert.ErrorIs(t, lease.Release(ctx), lock.ErrLeaseLost)
	})
}

func TestReentrancyIsExplicit(t *testing.T) {
	locks := testkit.Locker(t, memlock.New(), lock.Config{})
	outer, err := locks.Acquire(t.Context(), "n")
	require.NoError(t, err)
	assert.ErrorIs(t, locks.TryDo(outer.Context(), "n", nothing), lock.ErrBusy)
	assert.ErrorIs(t, locks.TryDo(t.Context(), "n", nothing, lock.Reentrant()), lock.ErrBusy)

	inner, err := locks.TryAcquire(outer.Context(), "n", lock.Reentrant())
	require.NoError(t, err)
	first, _ := lock.Fence(outer.Context(), "n")
	second, ok := lock.Fence(inner.Context(), "n")
	assert.True(t, ok && first == second)
	require.NoError(t, outer.Release(t.Context()))
	assert.ErrorIs(t, locks.TryDo(t.Context(), "n", nothing), lock.ErrBusy)
	require.NoError(t, inner.Release(t.Context()))
	assert.NoError(t, locks.TryDo(t.Context(), "n", nothing))
}

func TestLeaseOutlivesItsCancelledContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memlock.New()
		ctx, cancel := context.WithCancel(t.Context())
		other := testkit.Locker(t, backend, lock.Config{})
		require.NoError(t, testkit.Locker(t, backend, lock.Config{}).Do(ctx, "n", func(context.Context) error {
			cancel()
			time.Sleep(time.Hour)
			assert.ErrorIs(t, other.TryDo(t.Context(), "n", nothing), lock.ErrBusy)
			return nil
		}))
		assert.NoError(t, other.TryDo(t.Context(), "n", nothing))
	})
}

func TestBadInput(t *testing.T) {
	locks := testkit.Locker(t, memlock.New(), lock.Config{})
	for cause, err := range map[string]error{
		"it is empty":          locks.Do(t.Context(), "", nothing),
		"1025 bytes":           locks.Do(t.Context(), strings.Repeat("n", 1025), nothing),
		"the lease is 30ns":    locks.Do(t.Context(), "n", nothing, lock.WithLease(30)),
		"the renewal interval": locks.Do(t.Context(), "n", nothing, lock.WithRenewEvery(time.Hour)),
		"the longest wait":     locks.Do(t.Context(), "n", nothing, lock.WithWait(-time.Second)),
	} {
		assert.ErrorIs(t, err, lock.ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}
	_, err := lock.New(nil, lock.Config{})
	assert.ErrorContains(t, err, "backend is nil")
	_, err = lock.New(memlock.New(), lock.Config{Lease: -time.Second})
	assert.ErrorContains(t, err, "Lease is -1s")
}
