// Package memlock keeps locks in memory, for tests and for one process.
package memlock

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/onceward/onceward/lock"
)

// Backend is a lock.Backend, lock.Waiter, lock.Inspector and lock.Evicter.
type Backend struct {
	mu    sync.Mutex // guards the fields below, and the entries
	locks map[string]*entry
	token int64
}

type entry struct {
	req          lock.Request
	token        int64
	since, until time.Time
	expiry       *time.Timer
	freed        chan struct{}
}

// New returns a Backend with no locks held.
func New() *Backend {
	return &Backend{locks: map[string]*entry{}}
}

// Acquire implements lock.Backend.
func (b *Backend) Acquire(ctx context.Context, req lock.Request) (lock.Grant, error) {
	if err := ctx.Err(); err != nil {
		return lock.Grant{}, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.live(req.Name)
	if e == nil {
		b.token++
		e = &entry{req: req, token: b.token, since: time.Now(), freed: make(chan struct{})}
		e.expiry = time.AfterFunc(req.Lease, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.live(req.Name)
		})
		b.locks[req.Name] = e
	}
	if e.req.Owner != req.Owner {
		return lock.Grant{}, lock.ErrBusy
	}
	return e.extend(req.Lease), nil
}

// Renew implements lock.Backend.
func (b *Backend) Renew(_ context.Context, req lock.Request) (lock.Grant, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.live(req.Name)
	if e == nil || e.req.Owner != req.Owner {
		return lock.Grant{}, lock.ErrLeaseLost
	}
	return e.extend(req.Lease), nil
}

// Release implements lock.Backend.
func (b *Backend) Release(_ context.Context, req lock.Request) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.live(req.Name)
	if e == nil || e.req.Owner != req.Owner {
		return lock.ErrLeaseLost
	}
	b.free(e)
	return nil
}

// Evict implements lock.Evicter.
func (b *Backend) Evict(_ context.Context, name string, token int64) (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.live(name)
	if e == nil || e.token != token {
		return false, nil
	}
	b.free(e)
	return true, nil
}

// Wait implements lock.Waiter.
func (b *Backend) Wait(ctx context.Context, req lock.Request) error {
	b.mu.Lock()
	e := b.live(req.Name)
	b.mu.Unlock()
	if e == nil {
		return nil
	}
	select {
	case <-e.freed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Holder implements lock.Inspector.
func (b *Backend) Holder(_ context.Context, name string) (lock.Holding, bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.live(name); e != nil {
		return e.holding(), true, nil
	}
	return lock.Holding{}, false, nil
}

// Held implements lock.Inspector.
func (b *Backend) Held(context.Context) iter.Seq2[lock.Holding, error] {
	return func(yield func(lock.Holding, error) bool) {
		var held []lock.Holding
		b.mu.Lock()
		for name := range b.locks {
			if e := b.live(name); e != nil {
				held = append(held, e.holding())
			}
		}
		b.mu.Unlock()
		for _, holding := range held {
			if !yield(holding, nil) {
				return
			}
		}
	}
}

// live returns the named lock, unless it has expired: that one it frees.
func (b *Backend) live(name string) *entry {
	e := b.locks[name]
	if e != nil && !time.Now().Before(e.until) {
		b.free(e)
		return nil
	}
	return e
}

func (b *Backend) free(e *entry) {
	delete(b.locks, e.req.Name)
	e.expiry.Stop()
	close(e.freed)
}

func (e *entry) extend(lease time.Duration) lock.Grant {
	e.until = time.Now().Add(lease)
	e.expiry.Reset(lease)
	return lock.Grant{Lease: lease, Token: e.token}
}

func (e *entry) holding() lock.Holding {
	return lock.Holding{Name: e.req.Name, Holder: e.req.Holder, Token: e.token, Age: time.Since(e.since)}
}
