package schedule

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/ctxutil"
)

const (
	// maxSkew is how far clocks may disagree before the fastest skips ticks.
	maxSkew = time.Minute
	// recheck bounds one sleep, so that a step of the wall clock is noticed.
	recheck    = time.Minute
	maxOverlap = 64
)

// runner follows one job's cursor on one instance.
type runner struct {
	*Scheduler
	job     Job
	changed chan Schedule
	stop    context.CancelFunc
	live    context.Context // ends when nothing new is to start
	work    context.Context // ends a Grace later

	// The rest belongs to loop's goroutine.
	cur   cursor
	since time.Time // when this instance first read cur.tick
	fresh bool      // it has not seen the cursor move under this schedule
	from  time.Time // while fresh: the ticks up to this time are not to run
}

func (r *runner) loop() {
	var (
		overlapping sync.WaitGroup
		joined      time.Time
		ok          bool
	)
	defer overlapping.Wait()
	slots := make(chan struct{}, maxOverlap)
	r.from, r.fresh = r.now(), true
	r.observe(Event{Kind: EventDue, Tick: Tick{Job: r.job.Name, Time: r.from.UTC()}})
	r.cur, ok = r.update(r.live, unchanged)
	if r.since = time.Now(); r.job.RunMissed && !r.cur.tick.IsZero() {
		r.from = r.cur.tick
	}
	for ok && r.live.Err() == nil {
		tick, delay := r.cur.tick, r.job.Schedule.delay
		switch {
		case !r.cur.open || r.job.AllowOverlap && tick.Equal(joined):
			if r.await() {
				ok = r.move(r.update(r.live, r.advance))
			}
		case r.job.AllowOverlap:
			slots <- struct{}{}
			joined = tick
			overlapping.Go(func() { r.finish(tick, 0); <-slots })
		default:
			ok = r.move(r.finish(tick, delay))
		}
	}
}

func (r *runner) move(c cursor, ok bool) bool {
	if c.tick.Before(r.cur.tick) { // The store has forgotten. This instance has not.
		c = cursor{tick: r.cur.tick}
	} else if ok && !c.tick.Equal(r.cur.tick) {
		r.since, r.fresh = time.Now(), false
	}
	r.cur = c
	return ok
}

// finish works on an open tick until it is over, here or elsewhere, and closes it.
func (r *runner) finish(at time.Time, delay time.Duration) (cursor, bool) {
	tick := Tick{Job: r.job.Name, Time: at}
	if !r.job.AllowOverlap {
		r.observe(Event{Kind: EventDue, Tick: tick})
	}
	err := r.runTick(tick)
	if errors.Is(err, errUnfinished) {
		ctxutil.Sleep(r.live, r.job.Backoff)
		return r.update(r.live, unchanged)
	}
	if err != nil {
		r.log(slog.LevelError, "onceward: a tick was given up", tick.id(), err)
	}
	r.observe(Event{Kind: EventEnded, Tick: tick, Err: err})
	if delay > 0 {
		r.beginRest(at, delay)
	}
	return r.update(r.work, func(c cursor) cursor {
		c.open = c.open && !c.tick.Equal(at)
		return c
	})
}

// advance opens the next tick, unless another instance has.
func (r *runner) advance(c cursor) cursor {
	if c.tick.After(r.cur.tick) {
		return c
	}
	now, schedule := r.now().Round(0), r.job.Schedule
	if schedule.delay > 0 {
		return cursor{later(now, r.cur.tick.Add(time.Millisecond)).Truncate(time.Millisecond), true}
	}
	// Ticks are skipped for time that has gone by, not for a clock that is fast.
	if elapsed := r.cur.tick.Add(time.Since(r.since)); !r.fresh && elapsed.Before(now) && now.Sub(elapsed) < maxSkew {
		now = elapsed
	}
	return cursor{schedule.latest(r.upcoming(), now), true}
}

func (r *runner) upcoming() time.Time {
	if r.fresh {
		return r.job.Schedule.next(later(r.cur.tick, r.from))
	}
	return r.job.Schedule.next(r.cur.tick)
}

// await reports true when the next tick is due, and false after a change.
func (r *runner) await() bool {
	if len(r.changed) > 0 { // A job that always overruns would never sleep.
		r.sleep(time.Millisecond)
	}
	schedule, start := r.job.Schedule, time.Now()
	if schedule.delay > 0 {
		r.observe(Event{Kind: EventDue, Tick: Tick{Job: r.job.Name, Time: r.now().Add(schedule.delay).UTC()}})
		for !r.cur.tick.IsZero() && time.Since(start) < schedule.delay && !r.rested(r.cur.tick) {
			if !r.sleep(min(schedule.delay-time.Since(start), max(schedule.delay/20, time.Second), recheck)) {
				return false
			}
		}
		return true
	}

	due := r.upcoming()
	if due.IsZero() { // The parser looks five years ahead.
		r.from, r.fresh = r.now(), true
		r.sleep(recheck)
		return false
	}
	r.observe(Event{Kind: EventDue, Tick: Tick{Job: r.job.Name, Time: due.UTC()}})
	if r.fresh && r.now().Sub(r.cur.tick) < maxSkew {
		// Either nobody runs the job, or this clock is ahead of those who do. Before
		// passing over a tick, give them time to move the cursor.
		if following := schedule.next(r.cur.tick); schedule.next(following).Before(r.now()) || following.Before(due) {
			if !r.sleep(min(following.Sub(r.cur.tick)*3/2, maxSkew)) {
				return false
			}
		}
	}
	for left := due.Sub(r.now()); left > 0; left = due.Sub(r.now()) {
		if !r.sleep(min(left, recheck)) {
			return false
		}
	}
	return true
}

// sleep reports false if the job stops or is rescheduled first.
func (r *runner) sleep(d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case r.job.Schedule = <-r.changed:
		r.from, r.fresh = r.now(), true
	case <-r.live.Done():
	}
	return false
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
