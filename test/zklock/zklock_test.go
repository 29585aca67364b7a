package zklock_test

import (
	"io"
	"log"
	"slices"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/zklock"
	"github.com/onceward/onceward/test/faultproxy"
	"github.com/onceward/onceward/test/testserver"
)

func TestZooKeeper(t *testing.T) {
	ctx, addr := t.Context(), testserver.ZooKeeper(t).Addr
	conn, _, err := zk.Connect([]string{addr}, 20*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	require.NoError(t, err)
	defer conn.Close()
	proxy := faultproxy.New(t, addr)
	backend, err := zklock.Connect(ctx, []string{proxy.Addr}, zklock.Config{SessionTimeout: time.Minute})
	require.NoError(t, err)
	defer backend.Close()
	req := lock.Request{Name: "a/b c", Owner: "own", Holder: "pod a", Lease: time.Hour}
	const parent = "/onceward/locks/_a%2Fb+c"
	nodes := func() []string {
		nodes, _, _ := conn.Children(parent)
		return nodes
	}

	t.Run("the stored format, and the session that the server granted", func(t *testing.T) {
		grant, err := backend.Acquire(ctx, req)
		require.NoError(t, err)
		assert.Equal(t, 20*time.Second*2/3, grant.Lease)
		data, stat, err := conn.Get(parent + "/own~0000000000")
		require.NoError(t, err)
		assert.Equal(t, "l1 pod a", string(data))
		assert.Equal(t, stat.Czxid, grant.Token)
	})
	t.Run("a node whose create got no reply is adopted or removed", func(t *testing.T) {
		adopted, removed := req, req
		adopted.Owner, adopted.Queue, removed.Owner = "adopted", true, "removed"
		for _, r := range []lock.Request{adopted, removed} {
			testkit.Until(t, "it is connected", func() bool { _, err := backend.Renew(ctx, req); return err == nil })
			proxy.DropReply(r.Owner)
			_, err := backend.Acquire(ctx, r)
			require.ErrorIs(t, err, zk.ErrConnectionClosed)
		}
		testkit.Until(t, "both exist", func() bool { return len(nodes()) == 3 })
		_, _ = backend.Release(ctx, removed), backend.Release(ctx, req)
		testkit.Until(t, "it holds the lock", func() bool { _, err := backend.Acquire(ctx, adopted); return err == nil })
		testkit.Until(t, "only its first node is left", func() bool { return slices.Equal(nodes(), []string{"adopted~0000000001"}) })

		require.NoError(t, conn.Delete(parent+"/adopted~0000000001", -1))
		_, err := backend.Renew(ctx, adopted)
		assert.ErrorIs(t, err, lock.ErrLeaseLost)
	})
	t.Run("a digest keeps others out", func(t *testing.T) {
		private, err := zklock.Connect(ctx, []string{addr}, zklock.Config{Root: "/private", Digest: "user:secret"})
		require.NoError(t, err)
		defer private.Close()
		_, err = private.Acquire(ctx, req)
		require.NoError(t, err)
		_, _, err = conn.Children("/private")
		assert.ErrorIs(t, err, zk.ErrNoAuth)
	})
	t.Run("empty containers do not pile up", func(t *testing.T) { containers(t, addr, conn) })
	t.Run("one name does not resolve", func(t *testing.T) { unresolvedName(t, addr) })
	t.Run("Dial gets the name, and follows it to a new address", func(t *testing.T) { movedName(t, addr) })
}
