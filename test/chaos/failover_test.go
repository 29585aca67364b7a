//go:build unix

package chaos

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/internal/identity"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/test/faultproxy"
	"github.com/onceward/onceward/test/testserver"
)

// A primary is killed under load, after its link to the replica has been down for
// some time. How many of the marks that it confirmed does the replica lack?
func TestWhatAFailoverForgets(t *testing.T) {
	for _, outage := range []time.Duration{0, 100 * time.Millisecond, time.Second} {
		for replicas := range 2 {
			primary := testserver.Redis(t)
			link := faultproxy.New(t, primary.Addr)
			_, port, _ := net.SplitHostPort(link.Addr)
			replica := testserver.RedisClient(t, testserver.Redis(t, "--replicaof", "127.0.0.1", port).Addr)
			testserver.AwaitReplica(t, primary)
			store, err := redisstore.New(testserver.RedisClient(t, primary.Addr), redisstore.Config{Replicas: replicas})
			require.NoError(t, err)
			guard := testkit.Guard(t, store, middleware.Config{MarkTimeout: 100 * time.Millisecond, StoreTimeout: time.Second})

			var (
				marks testkit.List[string]
				wg    sync.WaitGroup
			)
			ctx, stop := context.WithCancel(t.Context())
			for range 64 {
				wg.Go(func() {
					for ctx.Err() == nil {
						id := identity.Owner()
						if outcome, _ := guard.Do(ctx, id, func(context.Context) error { time.Sleep(5 * time.Millisecond); return nil }); outcome == middleware.Handled {
							marks.Add("onceward:test:" + id)
						}
					}
				})
			}
			testkit.Until(t, "it is under load", func() bool { return marks.Len() > 5000 })
			if outage > 0 {
				link.Stall()
				stalled := marks.Len()
				time.Sleep(outage)
				testkit.Until(t, "marks go on", func() bool { return replicas > 0 || marks.Len() > stalled+128 })
				link.Refuse()
			}
			primary.Kill()
			stop()
			wg.Wait()
			require.NoError(t, replica.Do(t.Context(), "replicaof", "no", "one").Err())
			forgotten := 0
			for _, value := range replica.MGet(t.Context(), marks.All()...).Val() {
				if value != "1" {
					forgotten++
				}
			}
			t.Logf("link down for %v, Replicas %d: %d of %d marks forgotten", outage, replicas, forgotten, marks.Len())
			if replicas > 0 {
				assert.Zero(t, forgotten)
			} else if outage > 0 {
				assert.Positive(t, forgotten)
			}
		}
	}
}
