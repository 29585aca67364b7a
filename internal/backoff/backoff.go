// Package backoff spaces out retries, and times the grace of a shutdown.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Policy doubles a delay from Min up to Max.
type Policy struct {
	Min, Max time.Duration
}

// Delay returns the pause after the given number of earlier pauses. It is drawn
// from the upper half of the step, so that contenders drift apart.
func (p Policy) Delay(earlier int) time.Duration {
	step := p.Min
	for ; earlier > 0 && step < p.Max; earlier-- {
		step *= 2
	}
	step = min(step, p.Max)
	return step - rand.N(step/2+1)
}

// Sleep waits for d. It reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Graceful returns a context with ctx's values that ends grace after ctx does.
func Graceful(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		Sleep(work, grace)
		cancel()
	})
	return work, func() {
		stop()
		cancel()
	}
}
