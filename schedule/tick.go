package schedule

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/turn"
	"github.com/onceward/onceward/middleware"
)

// errUnfinished says that this instance has left a tick that is not over.
var errUnfinished = errors.New("the tick is not over")

// retryFormat begins the error that a failed run leaves in the store, so that all
// instances keep the same pause. It is stored format.
const retryFormat = "retry in %d ms:"

// runTick returns nil if all steps have succeeded, and else why one was given up.
func (r *runner) runTick(tick Tick) error {
	for _, step := range r.job.Steps {
		tick.Step = step.Name
		var err error
		if step.Shards == nil {
			err = r.settle([]*unit{{tick: tick, run: r.observed(step.Run)}}, 1)
		} else {
			err = r.runShards(tick, step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// runShards makes the listing a unit too, so that the instances agree on whether
// it has failed for good.
func (r *runner) runShards(tick Tick, step Step) error {
	var (
		keys   []string
		listed bool
	)
	list := func(ctx context.Context, tick Tick) (err error) {
		keys, err = step.Shards(ctx, tick)
		if err == nil && slices.ContainsFunc(keys, func(key string) bool { return key == "" || len(key) > maxShardKey }) {
			err = middleware.Permanent(fmt.Errorf("a shard's key is empty or too long: give 1 to %d bytes", maxShardKey))
		}
		listed = err == nil
		return err
	}
	if err := r.settle([]*unit{{tick: tick, run: list}}, 1); err != nil {
		return err
	}
	if !listed {
		if err := new(turn.Turn).Run(func() error { return list(r.live, tick) }); err != nil {
			r.log(slog.LevelWarn, "onceward: this instance cannot list a step's shards, and will try again", tick.id(), err)
			return errUnfinished
		}
	}
	units, run := make([]*unit, len(keys)), r.observed(step.Run)
	for i, k := range rand.Perm(len(keys)) { // Each instance starts somewhere else.
		tick.Shard = keys[k]
		units[i] = &unit{tick: tick, run: run}
	}
	return r.settle(units, step.Concurrency)
}

func (r *runner) observed(run func(context.Context, Tick) error) func(context.Context, Tick) error {
	return func(ctx context.Context, tick Tick) error {
		r.observe(Event{Kind: EventStarted, Tick: tick, Duration: max(0, r.now().Sub(tick.Time))})
		start := time.Now()
		err := turn.From(ctx).Run(func() error { return run(ctx, tick) })
		r.observe(Event{Kind: EventReturned, Tick: tick, Duration: time.Since(start), Err: err})
		return err
	}
}

// unit is what runs once: a plain job's tick, a step or a shard.
type unit struct {
	tick   Tick
	run    func(context.Context, Tick) error
	waits  int
	paused int   // the attempt before which this instance has kept the pause
	err    error // set if it was given up
}

// settle tries the units until each has succeeded or is given up, on any instance.
// One that waits occupies no worker.
func (r *runner) settle(units []*unit, concurrency int) error {
	ready := make(chan *unit, len(units))
	for _, u := range units {
		ready <- u
	}
	var (
		left    atomic.Int64
		workers sync.WaitGroup
	)
	left.Store(int64(len(units)))
	ctx, done := context.WithCancel(r.live)
	defer done()
	for range min(concurrency, len(units)) {
		workers.Go(func() {
			for ctx.Err() == nil {
				select {
				case u := <-ready:
					if pause, over := r.try(u); !over {
						time.AfterFunc(pause, func() { ready <- u })
					} else if left.Add(-1) == 0 {
						done()
					}
				case <-ctx.Done():
				}
			}
		})
	}
	workers.Wait()
	if left.Load() > 0 {
		return errUnfinished
	}
	for _, u := range units {
		if u.err != nil {
			return fmt.Errorf("%s: %w", text.ID(u.tick.id()), u.err)
		}
	}
	return nil
}

// try returns the pause before the next try, unless the unit is over.
func (r *runner) try(u *unit) (pause time.Duration, over bool) {
	opts := []middleware.Option{middleware.WithWait(0)}
	if r.job.Retention > 0 {
		opts = append(opts, middleware.WithRetention(r.job.Retention))
	}
	outcome, err := r.guard.Do(r.work, u.tick.id(), func(ctx context.Context) error {
		t := turn.From(ctx)
		h := t.Claimed
		var ms int64
		_, _ = fmt.Sscanf(h.Note, retryFormat, &ms) // It stays 0 after any other note.
		switch {
		case h.Takeovers > r.job.MaxAttempts:
			u.err = fmt.Errorf("%d holders died or hung while running it", h.Takeovers)
		case h.Permanent || h.Failures >= r.job.MaxAttempts:
			u.err = errors.New(h.Note)
		case ms > 0 && u.paused != h.Attempts:
			u.paused, pause = h.Attempts, time.Duration(ms)*time.Millisecond
		case r.live.Err() == nil:
			return r.advise(ctx, h, t.Run(func() error { return u.run(ctx, u.tick) }))
		}
		return t.Decline()
	}, opts...)

	switch {
	case err == nil || u.err != nil:
		return 0, true
	case outcome == middleware.Failed:
		r.log(slog.LevelWarn, "onceward: a job's run failed", u.tick.id(), err)
	case pause > 0:
		return pause, false
	default:
		r.logOutage(u.tick.id(), u.waits, err)
	}
	u.waits++
	return storePause.Delay(u.waits - 1), false
}

// advise puts the pause before the next run into a failure.
func (r *runner) advise(ctx context.Context, h dedup.History, err error) error {
	pause, later := middleware.IsLater(err)
	stopped := r.work.Err() != nil || errors.Is(context.Cause(ctx), middleware.ErrLeaseLost)
	if err == nil || stopped || middleware.IsPermanent(err) || !later && h.Failures+1 >= r.job.MaxAttempts {
		return err
	}
	if !later {
		pause = backoff.Policy{Min: r.job.Backoff, Max: 64 * r.job.Backoff}.Delay(h.Failures)
	}
	return fmt.Errorf(retryFormat+" %w", pause.Milliseconds(), err)
}
