package lock_test

import (
	"context"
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

func TestQuorumHealsAndSkipsASilentMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hung atomic.Bool
		late := memlock.New()
		quorum, err := lock.Quorum(memlock.New(), late, faulty{memlock.New(), func(ctx context.Context, _ string) error {
			if hung.Load() {
				<-ctx.Done()
			}
			return ctx.Err()
		}})
		require.NoError(t, err)
		_, err = late.Acquire(t.Context(), lock.Request{Name: "n", Owner: "a loser's vote", Lease: time.Second})
		require.NoError(t, err)
		lease, err := testkit.Locker(t, quorum, lock.Config{Lease: 10 * time.Second}).Acquire(t.Context(), "n")
		require.NoError(t, err)
		assert.Equal(t, 8910*time.Millisecond, lease.Remaining(), "less drift and the watchdog's margin")
		_, fenced := lock.Fence(lease.Context(), "n")
		assert.False(t, fenced)

		time.Sleep(5 * time.Second)
		hung.Store(true)
		time.Sleep(time.Hour)
		start := time.Now()
		assert.NoError(t, lease.Release(t.Context()))
		assert.Zero(t, time.Since(start))
		time.Sleep(time.Minute)
	})
}

func TestQuorumNeedsAnOddNumber(t *testing.T) {
	_, err := lock.Quorum(memlock.New(), memlock.New())
	assert.ErrorContains(t, err, "odd number")
}
