package middleware

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/internal/turn"
	"github.com/onceward/onceward/internal/watchdog"
)

// errPanicked stands in the record for a panic, whose value Do never sees.
var errPanicked = errors.New("the handler panicked")

// run is the state of an acquired claim, and the handler's context.
type run struct {
	context.Context
	cancel   context.CancelCauseFunc
	turn     turn.Turn
	dog      watchdog.Watchdog
	returned atomic.Bool
}

func (r *run) Value(key any) any {
	if key == (turn.Key{}) {
		return &r.turn
	} else if key == (ctxutil.TransactionKey{}) {
		return nil
	}
	return r.Context.Value(key)
}

// handle runs fn under an acquired claim, and settles the claim.
func (c *call) handle(ctx context.Context, fn func(context.Context) error, answer dedup.Answer, sent time.Time) (Outcome, error) {
	r := &c.run
	r.turn = turn.Turn{ID: c.claim.ID, Claimed: answer.History, Next: answer.History}
	r.Context, r.cancel = context.WithCancelCause(ctx)
	defer r.cancel(nil)
	r.dog.Start(c, sent, answer.Lease, 0)
	defer r.dog.Stop()
	if answer.TookOver {
		c.log(ctx, slog.LevelWarn, "onceward: took over a claim that ran out; its effect may have happened", nil)
		c.observe(Event{Kind: EventTakeover})
	}

	if err := c.prepare(ctx); err != nil {
		r.turn.Declined = true
		c.release(ctx, err)
		return NotRun, c.named(err)
	}
	err := c.invoke(ctx, fn)
	if err == nil {
		if r.turn.Tx == nil || !r.turn.Tx.Seal() {
			return c.mark(ctx), nil
		}
		if err = c.commit(ctx); err == nil {
			return Handled, nil
		}
	}
	lost := r.dog.Err()
	if lost != nil || ctx.Err() != nil {
		r.turn.Excused = true
		r.turn.Next.Interrupted = r.turn.Next.Interrupted || !r.turn.Declined
	}
	c.release(ctx, err)
	if r.turn.Declined {
		return NotRun, err
	}
	if lost != nil && !errors.Is(err, ErrLeaseLost) {
		err = fmt.Errorf("%w: %w", c.named(lost), err)
	}
	return Failed, err
}

// prepare readies the store's transaction. An error says not to start.
func (c *call) prepare(ctx context.Context) error {
	if transactor, ok := c.guard.store.(dedup.Transactor); ok {
		callCtx, cancel := context.WithTimeout(ctx, c.guard.cfg.StoreTimeout)
		defer cancel()
		tx, err := transactor.Prepare(callCtx, c.claim)
		if err == nil {
			c.run.turn.Tx, err = tx, c.run.dog.Err()
		}
		if err != nil {
			return unavailable(ctx, err)
		}
	}
	return ctx.Err()
}

// invoke calls the handler. If that panics, the claim is released on the way out.
func (c *call) invoke(caller context.Context, fn func(context.Context) error) error {
	r := &c.run
	var ctx context.Context = r
	if r.turn.Tx != nil {
		ctx = r.turn.Tx.Bind(ctx)
	}
	if c.opts.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.opts.timeout)
		defer cancel()
	}

	c.observe(Event{Kind: EventStarted})
	start, err, panicked := c.stopwatch(), errPanicked, true
	defer func() {
		r.returned.Store(true)
		c.observeReturn(start, err)
		if panicked || ctx.Err() != nil && !r.turn.Declined {
			r.turn.Next.Interrupted = true
		}
		if panicked {
			c.release(caller, err)
		}
	}()
	err = fn(ctx)
	panicked = false
	return err
}

func (c *call) observeReturn(start time.Time, err error) {
	if c.guard.cfg.Observer == nil {
		return
	}
	outcome := Handled
	if c.run.turn.Declined {
		outcome = NotRun
	} else if err != nil {
		outcome = Failed
	}
	c.observe(Event{Kind: EventReturned, Outcome: outcome, Duration: time.Since(start), Err: err})
}

// Renew implements watchdog.Holder.
func (c *call) Renew(ctx context.Context) (time.Duration, error) {
	start := c.stopwatch()
	renewal, err := c.guard.store.Renew(ctx, c.claim)
	if !c.run.returned.Load() { // The mark or the release makes a renewal under way fail.
		c.observeStore("renew", start, err)
	}
	return renewal.Lease, err
}

// Lost implements watchdog.Holder.
func (c *call) Lost(cause error) {
	c.run.cancel(cause)
	if !c.run.returned.Load() {
		c.log(c.run.Context, slog.LevelWarn, "onceward: the lease was lost and the handler cancelled", cause)
		c.observe(Event{Kind: EventLeaseLost, Err: cause})
	}
}
