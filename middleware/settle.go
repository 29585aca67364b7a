package middleware

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/lock"
)

// mark records a success. The watchdog is still renewing while it retries.
func (c *call) mark(ctx context.Context) Outcome {
	if tx := c.run.turn.Tx; tx != nil {
		defer tx.Close()
	}
	err := c.persist(ctx, "complete", c.guard.cfg.MarkTimeout, func(ctx context.Context) error {
		return c.guard.store.Complete(ctx, dedup.Completion{Claim: c.claim, Kept: c.kept})
	})
	if err != nil {
		// No release: the claim has to run out, so that a rerun is announced.
		c.log(ctx, slog.LevelError, "onceward: the handler succeeded but was not marked; a later copy will run as interrupted", err)
		return Unrecorded
	}
	return Handled
}

// commit records a success along with its transaction.
func (c *call) commit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.guard.cfg.MarkTimeout)
	defer cancel()
	start := c.stopwatch()
	err := c.run.turn.Tx.Commit(ctx, dedup.Completion{Claim: c.claim, Kept: c.kept})
	c.observeStore("commit", start, err)
	if err != nil {
		// What the handler did outside the transaction stands.
		c.run.turn.Next.Interrupted = true
		c.run.turn.Excused = errors.Is(err, ErrLeaseLost)
		if err = c.named(fmt.Errorf("commit: %w", err)); errors.Is(err, lock.ErrInvalid) {
			return Permanent(err)
		}
		return err
	}
	c.run.turn.Tx.Close()
	return nil
}

// release ends a claim that did not succeed, and records why.
func (c *call) release(ctx context.Context, cause error) {
	r := &c.run
	r.returned.Store(true)
	if r.turn.Tx != nil {
		r.turn.Tx.Close()
	}
	history := r.turn.Next
	if r.turn.Declined {
		history.Attempts--
	} else {
		history.Note = text.Note(cause)
		history.Permanent = !r.turn.Excused && IsPermanent(cause)
		if _, later := IsLater(cause); !later && !r.turn.Excused {
			history.Failures++
		}
	}
	err := c.persist(ctx, "release", c.guard.cfg.StoreTimeout, func(ctx context.Context) error {
		return c.guard.store.Release(ctx, dedup.Release{Claim: c.claim, History: history})
	})
	if err != nil {
		c.log(ctx, slog.LevelWarn, "onceward: a claim could not be released; it runs out within one lease", err)
	}
}

// persist retries a write for up to limit, whatever becomes of the caller's
// context.
func (c *call) persist(ctx context.Context, op string, limit time.Duration, write func(context.Context) error) error {
	ctx = context.WithoutCancel(ctx)
	start := time.Now()
	giveUp := start.Add(limit)
	for try := 0; ; try++ {
		callCtx := ctxutil.LazyDeadline(ctx, start.Add(min(giveUp.Sub(start), c.guard.cfg.StoreTimeout)))
		err := write(callCtx)
		callCtx.Cancel()
		c.observeStore(op, start, err)
		if err == nil {
			return nil
		}
		pause := storePause.Delay(try)
		if pause >= time.Until(giveUp) {
			return err
		}
		time.Sleep(pause)
		start = time.Now()
	}
}

func (c *call) log(ctx context.Context, level slog.Level, msg string, err error) {
	attrs := []slog.Attr{slog.String("scope", c.claim.Scope), slog.String("id", text.ID(c.claim.ID))}
	if err != nil {
		attrs = append(attrs, slog.String("error", err.Error()))
	}
	c.guard.cfg.Logger.LogAttrs(ctx, level, msg, attrs...)
}
