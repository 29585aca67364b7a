package outboxcore

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/ctxutil"
)

// The bounds on watching. A transaction beyond them is found by polling.
const (
	watchEvery = time.Millisecond
	maxWatched = 1024
	maxWatch   = time.Minute
)

// commitWatcher wakes this process's relay when a transaction that Add has joined ends.
// database/sql has no hook for that, so it looks, in memory, while any is open.
type commitWatcher struct {
	relays atomic.Int32
	added  chan struct{} // signals that open has grown
	wake   chan struct{} // signals that rows may be about to commit

	mu   sync.Mutex // guards open
	open []openTx
}

type openTx struct {
	ended func() bool
	since time.Time
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// expect takes Transaction.Ended.
func (w *commitWatcher) expect(ended func() bool) {
	if w.relays.Load() == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if ended == nil || len(w.open) >= maxWatched {
		signal(w.wake)
		return
	}
	w.open = append(w.open, openTx{ended, time.Now()})
	signal(w.added)
}

// run watches until ctx ends.
func (w *commitWatcher) run(ctx context.Context) {
	w.relays.Add(1)
	defer w.relays.Add(-1)
	for {
		select {
		case <-w.added:
		case <-ctx.Done():
			return
		}
		for w.dropEnded() {
			if !ctxutil.Sleep(ctx, watchEvery) {
				return
			}
		}
	}
}

// dropEnded forgets the transactions that have ended, and wakes the relay if there were
// any. It reports whether one is still open.
func (w *commitWatcher) dropEnded() bool {
	w.mu.Lock()
	open := w.open
	w.open = nil
	w.mu.Unlock()

	before := len(open)
	if open = slices.DeleteFunc(open, func(tx openTx) bool { return tx.ended() || time.Since(tx.since) > maxWatch }); len(open) < before {
		signal(w.wake)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open = append(open, w.open...)
	return len(w.open) > 0
}
