package zklock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/internal/expiring"
	"github.com/onceward/onceward/lock/internal/servercall"
)

var cleanUpPause = backoff.Policy{Min: 50 * time.Millisecond, Max: time.Second}

func keyOf(req lock.Request) expiring.Key { return expiring.Key{Name: req.Name, Owner: req.Owner} }

// grant leaves a third of the session for a follower to pass our sign of life on
// to the leader, which is who ends sessions.
func (b *Backend) grant(req lock.Request, token int64) lock.Grant {
	return lock.Grant{Lease: min(req.Lease, time.Duration(b.session.Load())*2/3), Token: token}
}

// Acquire implements lock.Backend.
func (b *Backend) Acquire(ctx context.Context, req lock.Request) (_ lock.Grant, err error) {
	defer servercall.End(b.cfg.Observer, "zookeeper", time.Now(), &err)
	if session := time.Duration(b.session.Load()); req.Lease < session {
		return lock.Grant{}, fmt.Errorf("%w: the lease is %v, and a dead holder's lock lasts for the session timeout of %v: lengthen the one or shorten the other", lock.ErrInvalid, req.Lease, session)
	}
	p, _ := b.contenders.Touch(keyOf(req), req.Lease, func() *contender {
		return &contender{Backend: b, parent: b.parentOf(req.Name), req: req, busy: make(chan struct{}, 1)}
	})
	token, err := serialized(ctx, p, p.acquire)
	if errors.Is(err, lock.ErrBusy) && !req.Queue {
		_ = b.leave(ctx, req)
	}
	return b.grant(req, token), err
}

// Renew implements lock.Backend.
func (b *Backend) Renew(ctx context.Context, req lock.Request) (_ lock.Grant, err error) {
	defer servercall.End(b.cfg.Observer, "zookeeper", time.Now(), &err)
	p, ok := b.contenders.Touch(keyOf(req), req.Lease, nil)
	if !ok {
		return lock.Grant{}, lock.ErrLeaseLost
	}
	token, err := serialized(ctx, p, p.confirm)
	return b.grant(req, token), err
}

// Release implements lock.Backend. After an error it goes on trying until the
// node is gone, since that would otherwise last as long as the session.
func (b *Backend) Release(ctx context.Context, req lock.Request) (err error) {
	defer servercall.End(b.cfg.Observer, "zookeeper", time.Now(), &err)
	return b.leave(ctx, req)
}

func (b *Backend) leave(ctx context.Context, req lock.Request) error {
	p, ok := b.contenders.Take(keyOf(req))
	if !ok {
		return lock.ErrLeaseLost
	}
	removed, err := serialized(ctx, p, p.remove)
	if err != nil {
		go b.abandon(p)
	} else if !removed {
		return lock.ErrLeaseLost
	}
	return err
}

// abandon removes a node that nobody renews or waits on.
func (b *Backend) abandon(p *contender) {
	for try := 0; ; try++ {
		if _, err := serialized(b.open, p, p.remove); err == nil || !ctxutil.Sleep(b.open, cleanUpPause.Delay(try)) {
			return
		}
	}
}

// Evict implements lock.Evicter.
func (b *Backend) Evict(ctx context.Context, name string, token int64) (_ bool, err error) {
	defer servercall.End(nil, "zookeeper", time.Now(), &err)
	return ctxutil.Await(ctx, func() (bool, error) {
		first, err := b.first(name)
		if first == nil || first.Token != token {
			return false, err
		}
		// The path holds the owner's random token, so it cannot be a successor's.
		if err = b.conn.Delete(first.path, -1); errors.Is(err, zk.ErrNoNode) {
			return false, nil
		}
		return err == nil, err
	})
}

// Wait implements lock.Waiter.
func (b *Backend) Wait(ctx context.Context, req lock.Request) error {
	p, ok := b.contenders.Touch(keyOf(req), req.Lease, nil)
	if !ok {
		return nil
	}
	moved, err := serialized(ctx, p, p.watch)
	if moved == nil || err != nil {
		return err
	}
	select {
	case <-moved:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// serialized runs step after the earlier steps of the contender. The client takes no
// context, so a step may outlast its caller. It ends with the connection.
func serialized[T any](ctx context.Context, p *contender, step func() (T, error)) (T, error) {
	return ctxutil.Await(ctx, func() (zero T, _ error) {
		select {
		case p.busy <- struct{}{}:
			defer func() { <-p.busy }()
			return step()
		case <-ctx.Done():
			return zero, ctx.Err()
		}
	})
}
