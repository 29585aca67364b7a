package zklock

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/internal/servercall"
)

type holderNode struct {
	lock.Holding
	path string
}

// first returns the node at the head of a lock's queue, or nil if the lock is free.
func (b *Backend) first(name string) (*holderNode, error) {
	nodes, err := b.queue(b.parentOf(name))
	for _, node := range nodes {
		data, stat, err := b.conn.Get(node)
		if errors.Is(err, zk.ErrNoNode) {
			continue
		} else if err != nil {
			return nil, err
		}
		return &holderNode{path: node, Holding: lock.Holding{
			Name: name, Holder: strings.TrimPrefix(string(data), dataPrefix), Token: stat.Czxid,
			Age: max(0, time.Since(time.UnixMilli(stat.Mtime))), NoExpiry: stat.EphemeralOwner == 0,
		}}, nil
	}
	return nil, err
}

// Holder implements lock.Inspector. The age is by the server's clock and ours.
func (b *Backend) Holder(ctx context.Context, name string) (_ lock.Holding, _ bool, err error) {
	defer servercall.End(nil, "zookeeper", time.Now(), &err)
	first, err := ctxutil.Await(ctx, func() (*holderNode, error) { return b.first(name) })
	if first == nil {
		return lock.Holding{}, false, err
	}
	return first.Holding, true, nil
}

// Held implements lock.Inspector. ZooKeeper sends all names in one reply.
func (b *Backend) Held(ctx context.Context) iter.Seq2[lock.Holding, error] {
	return func(yield func(lock.Holding, error) bool) {
		parents, err := ctxutil.Await(ctx, func() ([]string, error) {
			parents, _, err := b.conn.Children(b.cfg.Root)
			return parents, err
		})
		if err != nil && !errors.Is(err, zk.ErrNoNode) {
			yield(lock.Holding{}, fmt.Errorf("zookeeper: %w", err))
		}
		for _, parent := range parents {
			name, _ := url.QueryUnescape(strings.TrimPrefix(parent, namePrefix))
			holding, held, err := b.Holder(ctx, name)
			if (held || err != nil) && !yield(holding, err) || err != nil {
				return
			}
		}
	}
}
