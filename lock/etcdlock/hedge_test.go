package etcdlock

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/internal/ctxutil"
)

func TestCopiesPassASilentMemberAndSpareASlowCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const requests = 600
		var budget copyBudget
		burst := func(latency func(nth int32) time.Duration) int32 {
			var (
				sent atomic.Int32
				wg   sync.WaitGroup
			)
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			for range requests {
				wg.Go(func() {
					_, err := hedged(ctx, &budget, func(ctx context.Context) (bool, error) {
						return ctxutil.Sleep(ctx, latency(sent.Add(1))), ctx.Err()
					})
					assert.NoError(t, err)
				})
			}
			wg.Wait()
			return sent.Load()
		}

		assert.EqualValues(t, requests+maxSpent, burst(func(int32) time.Duration { return 4 * time.Second }))
		burst(func(nth int32) time.Duration {
			if nth%3 == 0 {
				return time.Hour
			}
			return time.Millisecond
		})
	})
}
