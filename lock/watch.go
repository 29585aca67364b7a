package lock

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
)

// watchAfter spares a short hold the cost of a watch.
const watchAfter = 50 * time.Millisecond

// rewatch paces the tries after a watch has failed.
var rewatch = backoff.Policy{Min: 50 * time.Millisecond, Max: time.Second}

// watchLoss cancels the holder as soon as the backend reports that the lock has
// gone. It goes on until stop is called.
func (h *hold) watchLoss(watcher LossWatcher) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for try, pause := 0, watchAfter; ctxutil.Sleep(ctx, pause); try++ {
			if err := watcher.WatchLoss(ctx, h.req, h.token); errors.Is(err, ErrLeaseLost) {
				h.watchdog.Stop()
				h.Lost(err)
				return
			}
			pause = rewatch.Delay(try)
		}
	}()
	return stop
}
