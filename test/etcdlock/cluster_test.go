package etcdlock_test

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/etcdlock"
	"github.com/onceward/onceward/test/testserver"
)

var (
	rounds  = flag.Int("etcd.rounds", 1, "how often the leader is paused")
	holders = flag.Int("etcd.holders", 20, "how many locks are held while a member is paused")
)

const keyPrefix = "onceward/lock/"

type cluster []*testserver.Server

func TestThreeMembers(t *testing.T) {
	c := cluster(testserver.EtcdCluster(t, 3))
	t.Run("a revoked lease cancels its holder", c.revokedLease)
	t.Run("a paused follower costs no lease", c.pausedFollower)
	for range *rounds {
		t.Run("a paused leader leaves no holder without its key", c.pausedLeader)
	}
}

func (c cluster) client(t *testing.T) *clientv3.Client {
	cfg := clientv3.Config{Logger: zap.NewNop()}
	for _, member := range c {
		cfg.Endpoints = append(cfg.Endpoints, member.Addr)
	}
	client, err := clientv3.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func (c cluster) locker(t *testing.T, lease time.Duration) *lock.Locker {
	backend, err := etcdlock.New(c.client(t), etcdlock.Config{})
	require.NoError(t, err)
	locks, err := lock.New(backend, lock.Config{Lease: lease, Logger: new(testkit.Log).Logger()})
	require.NoError(t, err)
	return locks
}

func (c cluster) roles(t *testing.T) (leader, follower *testserver.Server) {
	client := c.client(t)
	testkit.Until(t, "there is a leader", func() bool {
		for _, member := range c {
			if status, err := client.Status(t.Context(), member.Addr); err == nil && status.Leader == status.Header.MemberId {
				leader = member
			} else {
				follower = member
			}
		}
		return leader != nil
	})
	return leader, follower
}

// hold takes locks until the test ends, and returns them by their keys.
func hold(t *testing.T, locks *lock.Locker) map[string]*lock.Lease {
	leases := map[string]*lock.Lease{}
	t.Cleanup(func() {
		var wg sync.WaitGroup
		for _, lease := range leases {
			wg.Go(func() { _ = lease.Release(context.Background()) })
		}
		wg.Wait()
	})
	for i := range *holders {
		name := fmt.Sprint(t.Name(), "/", i)
		lease, err := locks.Acquire(context.Background(), name)
		require.NoError(t, err)
		leases[keyPrefix+name] = lease
	}
	return leases
}

// revokedLease uses a lease so long that no renewal can be what tells the holder.
func (c cluster) revokedLease(t *testing.T) {
	client, locks := c.client(t), c.locker(t, time.Hour)
	for _, after := range []time.Duration{0, 500 * time.Millisecond} { // Before the watch has begun, and after.
		lease, err := locks.Acquire(t.Context(), "revoked")
		require.NoError(t, err)
		stored, err := client.Get(t.Context(), keyPrefix+"revoked")
		require.NoError(t, err)
		time.Sleep(after)
		require.NoError(t, lease.Context().Err())
		_, err = client.Revoke(t.Context(), clientv3.LeaseID(stored.Kvs[0].Lease))
		require.NoError(t, err)
		testkit.Recv(t, lease.Context().Done())
		assert.ErrorIs(t, context.Cause(lease.Context()), lock.ErrLeaseLost)
		assert.Zero(t, lease.Remaining())
		assert.ErrorIs(t, lease.Release(t.Context()), lock.ErrLeaseLost)
	}
}

func (c cluster) pausedFollower(t *testing.T) {
	const lease = 4 * time.Second
	_, follower := c.roles(t)
	locks := c.locker(t, lease)
	leases := hold(t, locks)
	require.NoError(t, follower.Pause())
	defer func() { assert.NoError(t, follower.Resume()) }()
	time.Sleep(2 * lease)

	var wg sync.WaitGroup
	for key, held := range leases {
		assert.NoError(t, context.Cause(held.Context()))
		wg.Go(func() {
			assert.NoError(t, held.Release(t.Context()))
			// A new hold must be confirmed within its lease, so this one is longer.
			assert.NoError(t, locks.TryDo(t.Context(), key[len(keyPrefix):], func(context.Context) error { return nil }, lock.WithLease(time.Minute)))
		})
	}
	wg.Wait()
}

// pausedLeader provokes etcd: a leader that wakes may revoke the leases that ran
// out by its own clock, although its successor has renewed them. Not every round does.
func (c cluster) pausedLeader(t *testing.T) {
	const lease = 6 * time.Second
	leader, follower := c.roles(t)
	leases := hold(t, c.locker(t, lease))
	cancelled := map[string]<-chan time.Time{}
	for key, held := range leases {
		cancelled[key] = testkit.Go(func() time.Time { <-held.Context().Done(); return time.Now() })
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	changes := cluster{follower}.client(t).Watch(ctx, keyPrefix+t.Name()+"/", clientv3.WithPrefix(), clientv3.WithFilterPut())
	deletions := testkit.Go(func() map[string]time.Time {
		deleted := map[string]time.Time{}
		for change := range changes {
			for _, event := range change.Events {
				deleted[string(event.Kv.Key)] = time.Now()
			}
		}
		return deleted
	})

	require.NoError(t, leader.Pause())
	time.Sleep(lease + time.Second)
	require.NoError(t, leader.Resume())
	time.Sleep(2 * time.Second)
	stop()

	var window time.Duration
	deleted := testkit.Recv(t, deletions)
	for key, at := range deleted {
		window = max(window, testkit.Recv(t, cancelled[key]).Sub(at))
	}
	t.Logf("etcd deleted %d of %d locks, and a holder went on for at most %v", len(deleted), len(leases), window)
	assert.Less(t, window, lease/4, "the next renewal would be up to a third of the lease away")
}
