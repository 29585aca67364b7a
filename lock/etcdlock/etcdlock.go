// Package etcdlock keeps locks in etcd. A lock is a key on a lease of its own,
// and its fencing token is the revision that created the key.
package etcdlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/internal/servercall"
)

// The stored format, which docs/format.md describes.
const (
	keyPrefix = "onceward/lock/"
	version   = "l1"
)

// Config sets up a Backend. The zero value works.
type Config struct {
	// Observer, if set, is told of each acquisition, renewal and release. It must
	// not block.
	Observer func(lock.BackendEvent)
	// Logger gets failed clean-ups. Default slog.Default().
	Logger *slog.Logger
}

// Backend is a lock.Backend, lock.Waiter and lock.Inspector. It needs no Close.
type Backend struct {
	client *clientv3.Client
	cfg    Config
}

// New returns a Backend on the client, which it never closes or changes. It does
// not contact the server. Leases are rounded up to seconds, and one below the
// server's shortest, 2 s by default, is refused.
func New(client *clientv3.Client, cfg Config) (*Backend, error) {
	if client == nil {
		return nil, errors.New("etcdlock: the client is nil: pass one, such as clientv3.New's")
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	return &Backend{client: client, cfg: cfg}, nil
}

// Acquire implements lock.Backend.
func (b *Backend) Acquire(ctx context.Context, req lock.Request) (_ lock.Grant, err error) {
	defer servercall.End(b.cfg.Observer, "etcd", time.Now(), &err)
	held, err := b.read(ctx, req.Name)
	switch {
	case err != nil:
		return lock.Grant{}, err
	case held == nil:
		return b.create(ctx, req)
	case held.owner != req.Owner:
		return lock.Grant{}, lock.ErrBusy
	}
	grant, err := b.keepAlive(ctx, req, held)
	if errors.Is(err, lock.ErrLeaseLost) {
		return b.create(ctx, req)
	}
	return grant, err
}

func (b *Backend) create(ctx context.Context, req lock.Request) (lock.Grant, error) {
	seconds := int64((req.Lease + time.Second - 1) / time.Second)
	lease, err := b.client.Grant(ctx, seconds)
	if err != nil {
		return lock.Grant{}, err
	}
	refusal := lock.ErrBusy
	if lease.TTL > seconds || req.Lease < time.Second {
		refusal = fmt.Errorf("%w: the lease is %v, and this etcd grants no less than %d s: lengthen it", lock.ErrInvalid, req.Lease, lease.TTL)
	} else {
		key, value := keyPrefix+req.Name, fmt.Sprintf("%s %s %d %s", version, req.Owner, time.Now().UnixMilli(), req.Holder)
		reply, err := b.client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
			Then(clientv3.OpPut(key, value, clientv3.WithLease(lease.ID))).Commit()
		if err != nil {
			return lock.Grant{}, err
		} else if reply.Succeeded {
			return lock.Grant{Lease: req.Lease, Token: reply.Header.Revision}, nil
		}
	}
	if _, err := b.client.Revoke(ctx, lease.ID); err != nil {
		b.cfg.Logger.WarnContext(ctx, "onceward: an unused etcd lease is left to run out", "error", err)
	}
	return lock.Grant{}, refusal
}

// Renew implements lock.Backend.
func (b *Backend) Renew(ctx context.Context, req lock.Request) (_ lock.Grant, err error) {
	defer servercall.End(b.cfg.Observer, "etcd", time.Now(), &err)
	held, err := b.owned(ctx, req)
	if err != nil {
		return lock.Grant{}, err
	}
	return b.keepAlive(ctx, req, held)
}

// Release implements lock.Backend.
func (b *Backend) Release(ctx context.Context, req lock.Request) (err error) {
	defer servercall.End(b.cfg.Observer, "etcd", time.Now(), &err)
	held, err := b.owned(ctx, req)
	if err == nil {
		_, err = b.client.Revoke(ctx, held.lease) // This deletes the key.
	}
	return lost(err)
}

// Wait implements lock.Waiter. It hears of an expiry too.
func (b *Backend) Wait(ctx context.Context, req lock.Request) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A watch from a past revision is served up to 100 ms late. So it starts from
	// the present, and a look after that covers the gap.
	events := b.client.Watch(ctx, keyPrefix+req.Name, clientv3.WithFilterPut())
	if reply, err := b.client.Get(ctx, keyPrefix+req.Name, clientv3.WithCountOnly()); err != nil || reply.Count == 0 {
		return err
	}
	event := <-events
	return cmp.Or(ctx.Err(), event.Err())
}

func (b *Backend) owned(ctx context.Context, req lock.Request) (*entry, error) {
	held, err := b.read(ctx, req.Name)
	if err == nil && (held == nil || held.owner != req.Owner) {
		err = lock.ErrLeaseLost
	}
	return held, err
}

func (b *Backend) keepAlive(ctx context.Context, req lock.Request, held *entry) (lock.Grant, error) {
	reply, err := b.client.KeepAliveOnce(ctx, held.lease)
	if err != nil {
		return lock.Grant{}, lost(err)
	}
	return lock.Grant{Lease: min(req.Lease, time.Duration(reply.TTL)*time.Second), Token: held.Token}, nil
}

func lost(err error) error {
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return lock.ErrLeaseLost
	}
	return err
}
