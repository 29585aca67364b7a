package policy_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
)

func TestDefaultRetriesLastFrom51To103Seconds(t *testing.T) {
	simulate(t, func(r *rig) {
		require.True(r, r.deliver(r.instance(config{}, fail), "m", time.Hour))
		assert.InDelta(r, 77, time.Since(r.start).Seconds(), 26)
	})
}

func TestBreakerOutlastsADownstreamThatIsAway(t *testing.T) {
	const messages, outage = 512, 105 * time.Second
	for breakAfter, wantLetters := range map[int]int{0: messages, 10: 0} {
		simulate(t, func(r *rig) {
			var (
				events  testkit.List[adapters.EventKind]
				probing atomic.Int32
				all     sync.WaitGroup
			)
			p := r.instance(config{BreakAfter: breakAfter, Observer: func(e adapters.Event) {
				if e.Kind == adapters.EventBreakerOpened || e.Kind == adapters.EventBreakerClosed {
					events.Add(e.Kind)
				}
			}}, func(context.Context, string) error {
				if since := time.Since(r.start); since >= outage {
					return nil
				} else if since > time.Second && breakAfter > 0 {
					assert.EqualValues(r, 1, probing.Add(1))
					defer probing.Add(-1)
				}
				time.Sleep(10 * time.Millisecond)
				return errBoom
			})
			for i := range messages {
				all.Go(func() { assert.True(r, r.deliver(p, strconv.Itoa(i), outage+10*time.Second)) })
			}
			if time.Sleep(time.Minute); breakAfter > 0 {
				assert.Equal(r, adapters.BreakerOpen, p.Stuck()[0].Reason)
				assert.Less(r, r.runs.Len(), messages+30)
			}
			all.Wait()
			assert.Equal(r, wantLetters, r.letters.Len())
			if breakAfter > 0 {
				assert.Equal(r, []adapters.EventKind{adapters.EventBreakerOpened, adapters.EventBreakerClosed}, events.All())
			}
		})
	}
}

func TestBreakerLeavesBadMessagesToTheirOwnFailures(t *testing.T) {
	simulate(t, func(r *rig) {
		p := r.instance(config{BreakAfter: 3}, func(_ context.Context, m string) error {
			switch {
			case strings.HasPrefix(m, "permanent"):
				return middleware.Permanent(errBoom)
			case strings.HasPrefix(m, "bad"):
				return errBoom
			}
			return nil
		})
		for _, m := range []string{"permanent 1", "permanent 2", "permanent 3", "bad 1", "bad 2", "good 1", "bad 3"} {
			assert.True(r, r.deliver(p, m, 2*time.Minute), m)
		}
		assert.Equal(r, 6, r.letters.Len())

		// Enough of them open it, and healthy traffic closes it until they are used up.
		var all sync.WaitGroup
		for i := range 5 {
			all.Go(func() { assert.True(r, r.deliver(p, "bad again "+strconv.Itoa(i), time.Hour)) })
		}
		for i := range 600 {
			all.Go(func() { assert.True(r, r.deliver(p, "good again "+strconv.Itoa(i), time.Hour)) })
			time.Sleep(time.Second)
		}
		all.Wait()
		assert.Equal(r, 6+5, r.letters.Len())
	})
}
