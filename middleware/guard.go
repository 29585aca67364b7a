// Package middleware runs a handler once for each message id, across all the
// processes that share a store. It knows no broker and no database.
//
// A nil error from a guarded call always means "acknowledge the message".
package middleware

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/keyqueue"
	"github.com/onceward/onceward/lock"
)

// Guard runs handlers once for each id. It is safe for concurrent use. It needs
// no Close: when idle it holds no goroutine.
type Guard struct {
	store  dedup.Store
	cfg    Config
	local  keyqueue.Table[news]
	doubts doubts
}

// news is what one copy of a message tells the copies that waited for it in
// this process: the message has succeeded, or the store is unavailable.
type news struct {
	kept dedup.Kept
	err  error
}

// New returns a Guard. It does not contact the store.
func New(store dedup.Store, cfg Config) (*Guard, error) {
	if store == nil {
		return nil, errors.New("middleware: the store is nil: pass one, such as redisstore.New's")
	}
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("middleware: %w", err)
	}
	return &Guard{store: store, cfg: cfg}, nil
}

// Scope returns Config.Scope.
func (g *Guard) Scope() string { return g.cfg.Scope }

// Do runs fn unless the id has succeeded before or is running elsewhere. An id
// is 1 to 1,024 arbitrary bytes.
//
// The error is nil with Handled, Duplicate and Unrecorded: acknowledge. With
// Failed it is fn's, joined with ErrLeaseLost if the lease had been lost. With
// NotRun it is ErrBusy, ErrUnavailable, ErrInvalidID, ErrFingerprint, the
// context's, or lock.ErrInvalid for a bad option.
//
// The claim is renewed until fn returns, even after its context has ended. If
// fn panics, the claim is released and the panic goes on.
func (g *Guard) Do(ctx context.Context, id string, fn func(context.Context) error, opts ...Option) (Outcome, error) {
	return g.newCall(id, opts).do(ctx, fn)
}

// Wrap returns handle, guarded by the id that it reads from each message.
func Wrap[M any](g *Guard, id func(M) string, handle func(context.Context, M) error, opts ...Option) func(context.Context, M) error {
	return func(ctx context.Context, m M) error {
		_, err := g.Do(ctx, id(m), func(ctx context.Context) error { return handle(ctx, m) }, opts...)
		return err
	}
}

// call is one Do.
type call struct {
	guard *Guard
	opts  options
	claim dedup.Claim
	kept  dedup.Kept // what this call's success leaves, or an earlier one left
	news  *news      // for the copies that wait in this process
	run   run
}

func (g *Guard) newCall(id string, opts []Option) *call {
	c := &call{guard: g, opts: g.cfg.options()}
	for _, opt := range opts {
		opt(&c.opts)
	}
	c.claim = dedup.Claim{
		Key:    dedup.Key{Scope: g.cfg.Scope, ID: id},
		Holder: g.cfg.Holder, Lease: g.cfg.Lease, Retention: c.opts.retention,
	}
	c.kept.Fingerprint = c.opts.fingerprint
	return c
}

func (c *call) do(ctx context.Context, fn func(context.Context) error) (Outcome, error) {
	outcome, err := c.steps(ctx, fn)
	c.observe(Event{Kind: EventOutcome, Outcome: outcome, Err: err})
	return outcome, err
}

// steps is the life of one message.
func (c *call) steps(ctx context.Context, fn func(context.Context) error) (Outcome, error) {
	if err := c.validate(ctx); err != nil {
		return NotRun, err
	}

	// Of the copies in this process, one goes to the store and the rest wait.
	start := time.Now()
	lead, heard, err := c.guard.local.Enter(ctx, c.claim.ID, c.opts.wait)
	switch {
	case errors.Is(err, keyqueue.ErrTaken):
		return NotRun, c.named(ErrBusy)
	case err != nil:
		return NotRun, c.named(err)
	case heard != nil && heard.err != nil:
		return NotRun, heard.err
	case heard != nil:
		return c.duplicate(heard.kept)
	}
	defer func() { lead.Leave(c.news) }()

	// Check processed, take the lock, check again.
	answer, sent, err := c.acquire(ctx, lead, start.Add(c.opts.wait))
	if err != nil {
		if err = c.named(err); errors.Is(err, ErrUnavailable) {
			c.news = &news{err: err}
		}
		return NotRun, err
	}
	if answer.Verdict == dedup.Duplicate {
		c.news = &news{kept: answer.Kept}
		return c.duplicate(answer.Kept)
	}

	// Handle under the watchdog, then mark processed or unlock.
	outcome, err := c.handle(ctx, fn, answer, sent)
	if err == nil {
		c.news = &news{kept: c.kept}
	}
	return outcome, err
}

func (c *call) validate(ctx context.Context) error {
	if err := check.Name(c.claim.ID); err != nil {
		return Permanent(fmt.Errorf("middleware: scope %s: %w: %w", c.claim.Scope, ErrInvalidID, err))
	}
	if err := c.opts.validate(); err != nil {
		return c.named(fmt.Errorf("%w: %w", lock.ErrInvalid, err))
	}
	if err := ctx.Err(); err != nil {
		return c.named(err)
	}
	return nil
}

func (c *call) duplicate(kept dedup.Kept) (Outcome, error) {
	ours, theirs := c.opts.fingerprint, kept.Fingerprint
	if len(ours) > 0 && len(theirs) > 0 && !bytes.Equal(ours, theirs) {
		return NotRun, Permanent(c.named(fmt.Errorf("%w: give each event an id of its own", ErrFingerprint)))
	}
	c.kept = kept
	return Duplicate, nil
}

func (c *call) named(err error) error {
	return fmt.Errorf("middleware: scope %s, id %q: %w", c.claim.Scope, c.claim.ID, err)
}
