package policy

import (
	"context"
	"fmt"

	"github.com/onceward/onceward/internal/ctxutil"
)

// This file is for an adapter that gives each message a goroutine, and keeps no order.

// Workers bounds the handlers that run at once. It holds a value for each message or
// batch that is being claimed or handled. A nil Workers has no bound.
type Workers chan struct{}

// Take waits for a worker. It reports false if ctx has ended.
func (w Workers) Take(ctx context.Context) bool {
	if w == nil {
		return ctx.Err() == nil
	}
	select {
	case w <- struct{}{}:
		if ctx.Err() == nil {
			return true
		}
		<-w
	case <-ctx.Done():
	}
	return false
}

// Free gives back a worker.
func (w Workers) Free() {
	if w != nil {
		<-w
	}
}

// TryOn is Try on a worker that the caller has taken, and frees that. It does so early
// for a mark, if handlers run side by side anyway, and for a dead letter, whose
// destination may hang. It then calls freedEarly.
func (j *Job[M]) TryOn(ctx context.Context, w Workers, freedEarly func()) Step {
	try := j.Claim(ctx)
	if try.Handle() && cap(w) > 1 {
		w.Free()
		freedEarly()
		try.Record()
		return try.Finish()
	}
	givenUp := try.Record()
	w.Free()
	if givenUp {
		freedEarly()
	}
	return try.Finish()
}

// Process tries a message until it is settled, and then returns nil. It returns an error
// once ctx has ended and a running handler has had its Grace, or a RefusalError.
func (p *Policy[M]) Process(ctx context.Context, m M, w Workers) error {
	work, cancel := ctxutil.Graceful(ctx, p.Grace)
	defer cancel()
	job := p.NewJob(m)
	defer job.Close()
	for w.Take(ctx) {
		step := job.TryOn(work, w, func() {})
		if step.Settled() {
			return nil
		} else if step.Fatal {
			return RefusalError{step.Err}
		}
		ctxutil.Sleep(ctx, step.Delay)
	}
	return fmt.Errorf("%s is not settled: %w", p.Position(m), ctx.Err())
}
