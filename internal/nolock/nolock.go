// Package nolock makes a Store of marks alone. The lease in the record, changed
// only by compare-and-swap, is then what keeps a second owner out.
package nolock

import (
	"context"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/lock"
)

// Store returns dedup.WithLock's steps without the lock.
func Store(marks dedup.Marks) dedup.Store {
	return dedup.WithLock(open{}, marks)
}

// open grants every request.
type open struct{}

func (open) Acquire(_ context.Context, req lock.Request) (lock.Grant, error) {
	return lock.Grant{Lease: req.Lease}, nil
}

func (o open) Renew(ctx context.Context, req lock.Request) (lock.Grant, error) {
	return o.Acquire(ctx, req)
}

func (open) Release(context.Context, lock.Request) error { return nil }
