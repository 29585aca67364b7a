package lock_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/memlock"
)

// watching ends each watch with the next of its results.
type watching struct {
	lock.Backend
	results chan error
}

func (w watching) WatchLoss(ctx context.Context, _ lock.Request, _ int64) error {
	select {
	case err := <-w.results:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestAFailedWatchIsRenewedAndEndsWithTheHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := watching{memlock.New(), make(chan error)}
		locks := testkit.Locker(t, backend, lock.Config{Lease: time.Hour})
		lease, err := locks.Acquire(t.Context(), "n")
		require.NoError(t, err)
		backend.results <- errBoom
		backend.results <- nil
		assert.NoError(t, lease.Context().Err())
		backend.results <- lock.ErrLeaseLost
		testkit.Recv(t, lease.Context().Done())
		assert.ErrorIs(t, lease.Release(t.Context()), lock.ErrLeaseLost)

		// The bubble fails if this hold's watch is left running.
		assert.NoError(t, locks.Do(t.Context(), "n", func(context.Context) error { time.Sleep(time.Second); return nil }))
	})
}
