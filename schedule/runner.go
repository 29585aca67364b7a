package schedule

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/ctxutil"
)

const (
	// maxSkew is how far clocks may disagree before the fastest skips ticks.
	maxSkew    = time.Minute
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
	cur     cursor
	since   time.Time // when this instance first read cur.tick
	fresh   bool      // it has not seen the cursor move under this schedule
	from    time.Time // while fresh: the ticks up to this time are not to run
	planned bool      // it has told the cursor which tick this schedule has next
	polled  time.Time // when it last read the cursor
}

// task is a tick to work on. round is not zero for an operator's retry.
type task struct {
	tick  instant
	round int64
}

func (r *runner) loop() {
	var overlapping sync.WaitGroup
	defer overlapping.Wait()
	slots := make(chan struct{}, maxOverlap)
	r.cur, r.from, r.fresh, r.planned = cursor{}, r.now(), true, false
	r.observe(Event{Kind: EventDue, Tick: Tick{Job: r.job.Name, Time: r.from.UTC()}})
	ok := r.move(r.update(r.live, unchanged))
	r.from, r.fresh = r.startingPoint(), true

	var joined []task // With AllowOverlap, these are under way or over.
	for ok && r.live.Err() == nil {
		tasks := r.cur.tasks()
		joined = slices.DeleteFunc(joined, func(t task) bool { return !slices.Contains(tasks, t) })
		tasks = slices.DeleteFunc(tasks, func(t task) bool { return slices.Contains(joined, t) })
		switch {
		case len(tasks) == 0:
			if r.await() {
				ok = r.begin()
			}
		case r.job.AllowOverlap:
			slots <- struct{}{}
			joined = append(joined, tasks[0])
			overlapping.Go(func() { r.finish(tasks[0], 0); <-slots })
		default:
			ok = r.move(r.finish(tasks[0], r.job.Schedule.delay))
		}
	}
}

// startingPoint returns the time up to which a new instance leaves the ticks alone.
func (r *runner) startingPoint() time.Time {
	since := r.cur.tick
	if since.IsZero() && r.cur.Next != 0 { // It has never run, but was waiting to.
		since = r.cur.Next.time().Add(-time.Nanosecond)
	}
	switch {
	case since.IsZero(), r.cur.Next.time().After(r.from): // In the latter case, the line may be a new one.
	case r.job.RunMissedWithin > 0:
		return later(since, r.from.Add(-r.job.RunMissedWithin))
	case r.job.RunMissed:
		return since
	}
	return r.from
}

// move takes a reading of the cursor.
func (r *runner) move(c cursor, ok bool) bool {
	if !ok {
		return false
	}
	moved := c.tick.After(r.cur.tick)
	if c.tick.Before(r.cur.tick) { // The store has forgotten. This instance has not.
		c.tick, c.open = r.cur.tick, false
	} else if moved {
		r.since, r.fresh = time.Now(), false
	}
	r.cur, r.polled = c, time.Now()
	if moved && r.job.Schedule.next != nil && c.Next != at(r.upcoming(c)) { // An instance with another line has begun it.
		r.planned = false
	}
	if r.cfg.Observer != nil {
		r.observe(Event{Kind: EventStatus, Tick: Tick{Job: r.job.Name}, Status: new(c.status(r.job.Name))})
	}
	return true
}

// finish works on a task until it is over, here or elsewhere, and closes it.
func (r *runner) finish(t task, delay time.Duration) (cursor, bool) {
	tick := Tick{Job: r.job.Name, Time: time.Unix(0, int64(t.tick)).UTC()}
	if !r.job.AllowOverlap && t.round == 0 {
		r.observe(Event{Kind: EventDue, Tick: tick})
	}
	err := r.runTick(tick, t.round)
	for errors.Is(err, errUnfinished) && r.job.AllowOverlap && ctxutil.Sleep(r.live, r.job.Backoff) {
		err = r.runTick(tick, t.round)
	}
	if errors.Is(err, errUnfinished) {
		ctxutil.Sleep(r.live, r.job.Backoff)
		return r.update(r.live, unchanged)
	}
	result := result{Tick: t.tick, Outcome: Succeeded, Ended: at(r.now().Truncate(time.Millisecond))}
	if err != nil {
		result.Outcome = GivenUp
		r.log(slog.LevelError, "onceward: a tick was given up", tick.id(), err)
	}
	r.observe(Event{Kind: EventEnded, Tick: tick, Err: err})
	if delay > 0 && t.round == 0 {
		r.beginRest(tick.Time, delay)
	}
	return r.update(r.work, func(c cursor) cursor {
		closes := t.round == 0 && c.open && c.tick.Equal(tick.Time)
		earlier := t.round == 0 && slices.Contains(c.Earlier, t.tick)
		if earlier {
			c.Earlier = slices.DeleteFunc(slices.Clone(c.Earlier), func(other instant) bool { return other == t.tick })
		}
		switch {
		case t.round != 0 && t == task{c.Retry, c.Round}:
			c.Retry = 0
			c.record(result, err)
		case t.round == 0 && (closes || earlier || r.job.AllowOverlap) && c.outcomeOf(t.tick) == "":
			c.record(result, err)
		}
		if c.open = c.open && !closes; closes && delay > 0 {
			c.Next = result.Ended + instant(delay)
		}
		return c
	})
}

// begin opens the next tick, unless another instance has.
func (r *runner) begin() bool {
	var missed gap
	ok := r.move(r.update(r.live, func(c cursor) cursor { return r.advance(c, &missed) }))
	r.report(missed, "the tick before was still running, or the store or every instance was down")
	return ok
}

func (r *runner) advance(c cursor, missed *gap) cursor {
	if c.tick.After(r.cur.tick) || c.Retry != 0 && !r.job.AllowOverlap {
		return c
	}
	now, schedule := r.now().Round(0), r.job.Schedule
	unscheduled := later(now, r.cur.tick.Add(time.Millisecond)).Truncate(time.Millisecond)
	if schedule.delay > 0 {
		if !c.Paused || c.RunNow {
			c.open = false // Only a store that went back in time still has an ended tick open.
			c.begin(unscheduled)
			c.RunNow, c.Next = false, 0
		}
		return c
	}
	due := r.upcoming(c)
	if due.IsZero() || due.After(now) {
		if c.RunNow {
			c.miss(schedule, r.cur.tick, unscheduled, now, missed)
			c.begin(unscheduled)
			c.RunNow = false
		}
		return c
	}
	// Ticks are skipped for time that has gone by, not for a clock that is fast.
	if elapsed := r.cur.tick.Add(time.Since(r.since)); !r.fresh && elapsed.Before(now) && now.Sub(elapsed) < maxSkew {
		now = elapsed
	}
	if tick := schedule.latest(due, now); c.Paused {
		c.Passed, c.Next = at(tick), at(schedule.next(tick))
	} else {
		c.miss(schedule, r.cur.tick, tick.Add(-time.Nanosecond), now, missed)
		c.begin(tick)
		c.Next = at(schedule.next(tick))
	}
	return c
}

// upcoming returns the tick to wait for, or the zero time.
func (r *runner) upcoming(c cursor) time.Time {
	after := later(r.cur.tick, c.Passed.time())
	if r.fresh {
		after = later(after, r.from)
	}
	return r.job.Schedule.next(after)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
