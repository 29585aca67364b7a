package etcdlock

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/internal/servercall"
)

type entry struct {
	lock.Holding
	owner string
	lease clientv3.LeaseID
}

// read returns nil if the lock is free.
func (b *Backend) read(ctx context.Context, name string) (*entry, error) {
	reply, err := hedged(ctx, &b.copies, func(ctx context.Context) (*clientv3.GetResponse, error) { return b.client.Get(ctx, keyPrefix+name) })
	if err != nil || len(reply.Kvs) == 0 {
		return nil, err
	}
	return decode(reply.Kvs[0])
}

// decode reads "l1 <owner> <since> <holder>".
func decode(kv *mvccpb.KeyValue) (*entry, error) {
	if fields := strings.SplitN(string(kv.Value), " ", 4); len(fields) == 4 && fields[0] == version {
		if since, err := strconv.ParseInt(fields[2], 10, 64); err == nil {
			return &entry{owner: fields[1], lease: clientv3.LeaseID(kv.Lease), Holding: lock.Holding{
				Name: string(kv.Key[len(keyPrefix):]), Holder: fields[3], Token: kv.CreateRevision,
				Age: max(0, time.Since(time.UnixMilli(since))), NoExpiry: kv.Lease == 0,
			}}, nil
		}
	}
	return nil, fmt.Errorf("unreadable lock %q: upgrade if a newer release wrote it, else delete the key", kv.Key)
}

// Holder implements lock.Inspector. The age is by the holder's clock and ours.
func (b *Backend) Holder(ctx context.Context, name string) (_ lock.Holding, _ bool, err error) {
	defer servercall.End(nil, "etcd", time.Now(), &err)
	held, err := b.read(ctx, name)
	if held == nil {
		return lock.Holding{}, false, err
	}
	return held.Holding, true, nil
}

// pageTimeout bounds the reading of one page.
const pageTimeout = 30 * time.Second

// Held implements lock.Inspector.
func (b *Backend) Held(ctx context.Context) iter.Seq2[lock.Holding, error] {
	return func(yield func(lock.Holding, error) bool) {
		for from, more := keyPrefix, true; more; {
			pageCtx, cancel := context.WithTimeout(ctx, pageTimeout)
			page, err := b.client.Get(pageCtx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(keyPrefix)), clientv3.WithLimit(500))
			if cancel(); err != nil {
				yield(lock.Holding{}, fmt.Errorf("etcd: %w", err))
				return
			}
			for _, kv := range page.Kvs {
				held, err := decode(kv)
				if err != nil {
					yield(lock.Holding{}, fmt.Errorf("etcd: %w", err))
				}
				if err != nil || !yield(held.Holding, nil) {
					return
				}
				from = string(kv.Key) + "\x00"
			}
			more = page.More
		}
	}
}
