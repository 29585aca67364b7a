package schedule

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/internal/turn"
	"github.com/onceward/onceward/middleware"
)

// cursor is a job's latest tick, shared by all instances. No later tick begins
// while it is open, and whoever finds it open helps to end it.
//
// It is the note of a record that is only ever claimed and released, so it needs
// nothing of a store beyond the guard's four operations.
type cursor struct {
	tick time.Time // zero before the first
	open bool
}

const (
	// The stored format, which docs/format.md describes.
	cursorFormat = "cursor1 %d %t"
	cursorSuffix = "@cursor"
	restSuffix   = "@rest"

	cursorRetention = 400 * 24 * time.Hour // A yearly job's cursor lasts.
)

var storePause = backoff.Policy{Min: 20 * time.Millisecond, Max: time.Second}

// update applies change to the cursor, and returns the cursor once a reading shows
// that there is nothing left to change: a write can fail unseen. It reports false
// only when the job stops.
func (r *runner) update(ctx context.Context, change func(cursor) cursor) (cursor, bool) {
	id := r.job.Name + cursorSuffix
	for try := 0; ctx.Err() == nil; try++ {
		var read, next cursor
		_, err := r.guard.Do(ctx, id, func(ctx context.Context) error {
			t := turn.From(ctx)
			t.Next = dedup.History{Attempts: 1, Note: t.Claimed.Note}
			declined := t.Decline()
			if note := t.Claimed.Note; note != "" {
				var nanos int64
				if _, err := fmt.Sscanf(note, cursorFormat, &nanos, &read.open); err != nil {
					return fmt.Errorf("unreadable cursor %.40q: upgrade if a newer release wrote it, else forget it", note)
				}
				read.tick = time.Unix(0, nanos).UTC()
			}
			if next = change(read); !next.tick.IsZero() {
				t.Next.Note = fmt.Sprintf(cursorFormat, next.tick.UnixNano(), next.open)
			}
			return declined
		}, middleware.WithWait(0), middleware.WithRetention(cursorRetention))

		switch {
		case errors.Is(err, turn.ErrDeclined) && next.open == read.open && next.tick.Equal(read.tick):
			return read, true
		case errors.Is(err, turn.ErrDeclined) && try == 0:
			continue
		case err == nil:
			err = errors.New("the cursor is marked done: forget it")
		}
		if !errors.Is(err, turn.ErrDeclined) {
			r.logOutage(id, try, err)
		}
		ctxutil.Sleep(ctx, storePause.Delay(try))
	}
	return cursor{}, false
}

func unchanged(c cursor) cursor { return c }

// logOutage logs about once a minute.
func (r *runner) logOutage(id string, try int, err error) {
	if try%64 == 3 && !errors.Is(err, middleware.ErrBusy) && r.live.Err() == nil {
		r.log(slog.LevelWarn, "onceward: a job waits for its store", id, err)
	}
}

// beginRest leaves a mark that lasts for the delay, by the store's clock. It tells
// instances that did not see the tick end when the next is due.
func (r *runner) beginRest(tick time.Time, delay time.Duration) {
	for try := 0; ; try++ {
		_, err := r.guard.Do(r.work, r.restID(tick), func(context.Context) error { return nil }, middleware.WithWait(0), middleware.WithRetention(delay))
		if err == nil || !ctxutil.Sleep(r.live, storePause.Delay(try)) {
			return
		}
	}
}

// rested reports whether that mark has gone.
func (r *runner) rested(tick time.Time) bool {
	_, err := r.guard.Do(r.live, r.restID(tick), func(ctx context.Context) error { return turn.From(ctx).Decline() },
		middleware.WithWait(0), middleware.WithRetention(time.Second))
	return errors.Is(err, turn.ErrDeclined)
}

func (r *runner) restID(tick time.Time) string {
	return Tick{Job: r.job.Name, Time: tick}.id() + restSuffix
}
