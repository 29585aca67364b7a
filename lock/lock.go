// Package lock gives named locks that hold across processes.
//
// A lock is a lease that a watchdog renews. When renewal fails for too long,
// the holder's context is cancelled with ErrLeaseLost before the backend lets
// anyone else in. A holder that is paused cannot see that in time, so writes
// that must never come from a stale holder should carry the token from Fence.
package lock

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/keyqueue"
)

// Locker takes locks on one backend. It is safe for concurrent use and needs no
// Close. Its contenders for a name queue in order of arrival, and only the
// first talks to the backend.
type Locker struct {
	backend Backend
	cfg     Config
	local   keyqueue.Table[error] // Contenders in this process share an outage of the backend.
}

// New returns a Locker. It does not contact the backend.
func New(backend Backend, cfg Config) (*Locker, error) {
	if backend == nil {
		return nil, errors.New("lock: the backend is nil: pass one, such as redislock.New's")
	}
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("lock: %w", err)
	}
	return &Locker{backend: backend, cfg: cfg}, nil
}

// Do waits for the lock, runs fn and releases the lock, also if fn panics.
//
// It returns nil if fn did, even if the lease was lost or the release failed.
// If fn failed, Do returns its error, joined with ErrLeaseLost if the lease had
// been lost. If fn did not run, the error is one of Acquire's.
func (l *Locker) Do(ctx context.Context, name string, fn func(context.Context) error, opts ...Option) error {
	lease, err := l.Acquire(ctx, name, opts...)
	if err != nil {
		return err
	}
	defer lease.Release(ctx) //nolint:errcheck // It is logged and observed, and fn's work stands.
	return leases{lease}.explain(fn(lease.Context()))
}

// TryDo is Do without waiting: it returns ErrBusy if the lock is held.
func (l *Locker) TryDo(ctx context.Context, name string, fn func(context.Context) error, opts ...Option) error {
	return l.Do(ctx, name, fn, append(slices.Clip(opts), WithWait(0))...)
}

// Acquire waits for the lock, whose name is 1 to 1,024 arbitrary bytes. The
// lease is renewed until Release, even after ctx ends, so always call Release.
//
// The error is ErrBusy after WithWait's time, ErrUnavailable as soon as a try
// gets no answer, ErrInvalid, or the context's. A wait that runs out while a
// Redis Cluster slot migrates ends in ErrUnavailable.
func (l *Locker) Acquire(ctx context.Context, name string, opts ...Option) (*Lease, error) {
	return l.acquire(ctx, name, l.options(opts))
}

func (l *Locker) acquire(ctx context.Context, name string, o options) (*Lease, error) {
	if err := check.Name(name); err != nil {
		return nil, fmt.Errorf("lock: %w: bad name: %w", ErrInvalid, err)
	}
	if err := o.validate(); err != nil {
		return nil, named(name, fmt.Errorf("%w: %w", ErrInvalid, err))
	}
	if err := ctx.Err(); err != nil {
		return nil, named(name, err)
	}
	if outer, ok := ctx.Value(holdKey{l, name}).(*hold); ok && o.reentrant {
		if err := outer.err(); err != nil {
			return nil, named(name, err)
		}
		if lease := outer.enter(ctx); lease != nil {
			return lease, nil
		}
	}
	lease, err := l.contend(ctx, name, o)
	return lease, named(name, err)
}

// TryAcquire is Acquire without waiting: it returns ErrBusy if the lock is held.
func (l *Locker) TryAcquire(ctx context.Context, name string, opts ...Option) (*Lease, error) {
	return l.Acquire(ctx, name, append(slices.Clip(opts), WithWait(0))...)
}

// Holder says who holds a lock, or reports false if it is free. The error is
// errors.ErrUnsupported if the backend is no Inspector.
func (l *Locker) Holder(ctx context.Context, name string) (Holding, bool, error) {
	if err := check.Name(name); err != nil {
		return Holding{}, false, fmt.Errorf("lock: %w: bad name: %w", ErrInvalid, err)
	}
	inspector, ok := l.backend.(Inspector)
	if !ok {
		return Holding{}, false, errNoInspector
	}
	callCtx, cancel := context.WithTimeout(ctx, l.cfg.CallTimeout)
	defer cancel()
	holding, held, err := inspector.Holder(callCtx, name)
	return readIndefinite(holding), held, named(name, classify(ctx, err))
}

// Held yields the locks that any process holds on the backend, until ctx ends.
func (l *Locker) Held(ctx context.Context) iter.Seq2[Holding, error] {
	return func(yield func(Holding, error) bool) {
		inspector, ok := l.backend.(Inspector)
		if !ok {
			yield(Holding{}, errNoInspector)
			return
		}
		for holding, err := range inspector.Held(ctx) {
			if !yield(readIndefinite(holding), classify(ctx, err)) {
				return
			}
		}
	}
}

var errNoInspector = fmt.Errorf("lock: the backend cannot look up holders: %w", errors.ErrUnsupported)

// Fence returns the fencing token of the named lock, given its holder's
// context. Each holder's token is greater than those before it. Fence reports
// false outside the lock, and on a backend that has no tokens.
func Fence(ctx context.Context, name string) (token int64, ok bool) {
	token, _ = ctx.Value(fenceKey(name)).(int64)
	return token, token != 0
}

func named(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("lock %q: %w", name, err)
}

// classify gives a backend's error one meaning. ctx is the caller's context.
func classify(ctx context.Context, err error) error {
	switch {
	case err == nil, isAnswer(err):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, ErrUnavailable):
		return err
	}
	return fmt.Errorf("backend %w: %w", ErrUnavailable, err)
}

// isAnswer tells a backend's refusal from its failure to answer.
func isAnswer(err error) bool {
	return errors.Is(err, ErrBusy) || errors.Is(err, ErrLeaseLost) || errors.Is(err, ErrInvalid)
}
