package etcdlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/onceward/onceward/lock"
)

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

var errKeyGone = fmt.Errorf("%w: etcd has revoked the lease, or the key was deleted", lock.ErrLeaseLost)

// WatchLoss implements lock.LossWatcher.
func (b *Backend) WatchLoss(ctx context.Context, req lock.Request, token int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// As in Wait, the watch comes before the look. A member that is cut off from
	// its leader ends the watch, instead of staying silent.
	changes := b.client.Watch(clientv3.WithRequireLeader(ctx), keyPrefix+req.Name, clientv3.WithFilterPut())
	lookCtx, endLook := context.WithTimeout(ctx, maxCopies*maxCopyWait)
	defer endLook()
	if held, err := b.read(lookCtx, req.Name); err != nil {
		return err
	} else if held == nil || held.Token != token {
		return errKeyGone
	}
	for change := range changes {
		if err := change.Err(); err != nil {
			return err
		}
		for _, deletion := range change.Events {
			if deletion.Kv.ModRevision > token { // A member that lags may report the holder before.
				return errKeyGone
			}
		}
	}
	return cmp.Or(ctx.Err(), errors.New("the watch has ended"))
}
