package redislock_test

import (
	"context"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/redislock"
	"github.com/onceward/onceward/test/testserver"
)

// A lock, and the key of the counter that its fencing tokens come from.
const movedLock, movedCounter = "123456789x", "onceward/fence:{07}"

// A free lock has no key while its counter has, and Redis refuses a script on
// such a pair for as long as their slot migrates.
func TestDoWaitsWhileTheSlotMigrates(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), testserver.RedisCluster(t, false)
	client := cluster.Client(t)
	locks, err := lock.New(open(t, client, redislock.Config{}), lock.Config{})
	require.NoError(t, err)
	var tokens []int64
	enter := func(ctx context.Context) error {
		token, _ := lock.Fence(ctx, movedLock)
		tokens = append(tokens, token)
		return nil
	}
	require.NoError(t, locks.Do(ctx, movedLock, enter))

	source, target, slot := endsOfAMigration(t, cluster, movedCounter)
	targetID := target.ClusterMyID(ctx).Val()
	require.NoError(t, target.Do(ctx, "cluster", "setslot", slot, "importing", source.ClusterMyID(ctx).Val()).Err())
	require.NoError(t, source.Do(ctx, "cluster", "setslot", slot, "migrating", targetID).Err())

	err = locks.TryDo(ctx, movedLock, enter)
	assert.ErrorIs(t, err, lock.ErrUnavailable, "nobody holds it, so it is not busy")
	assert.ErrorContains(t, err, "TRYAGAIN")

	// A caller that gives up must not take the one behind it along.
	require.NoError(t, source.ConfigResetStat(ctx).Err())
	impatient := testkit.Go(func() error { return locks.Do(ctx, movedLock, enter, lock.WithWait(time.Second)) })
	testkit.Until(t, "it was refused", func() bool { return strings.Contains(source.Info(ctx, "errorstats").Val(), "TRYAGAIN") })
	patient := testkit.Go(func() error { return locks.Do(ctx, movedLock, enter) })
	assert.ErrorIs(t, testkit.Recv(t, impatient), lock.ErrUnavailable)

	host, port, err := net.SplitHostPort(target.Options().Addr)
	require.NoError(t, err)
	require.NoError(t, source.Migrate(ctx, host, port, movedCounter, 0, testkit.Patience).Err())
	require.NoError(t, target.ConfigResetStat(ctx).Err())
	testkit.Until(t, "the target has refused too", func() bool {
		return len(patient) > 0 || strings.Contains(target.Info(ctx, "errorstats").Val(), "TRYAGAIN")
	})

	// Until both know that the slot has moved, each sends the client to the other.
	require.NoError(t, source.Do(ctx, "cluster", "setslot", slot, "node", targetID).Err())
	require.NoError(t, target.ConfigResetStat(ctx).Err())
	manyRedirects := regexp.MustCompile(`MOVED:count=\d\d`)
	testkit.Until(t, "the client has used up its redirects", func() bool {
		return len(patient) > 0 || manyRedirects.MatchString(target.Info(ctx, "errorstats").Val())
	})
	require.NoError(t, target.Do(ctx, "cluster", "setslot", slot, "node", targetID).Err())
	require.NoError(t, testkit.Recv(t, patient))
	require.Len(t, tokens, 2)
	assert.Greater(t, tokens[1], tokens[0])
}

// A migrating node that has neither key answers ASK, and a node that is not importing the slot
// answers MOVED. The number of redirects that the client follows decides which it hears last.
func TestDoWaitsWhenTheLastRedirectIsAsk(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), testserver.RedisCluster(t, false)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs(), MaxRedirects: 2})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	locks, err := lock.New(open(t, client, redislock.Config{}), lock.Config{})
	require.NoError(t, err)
	enter := func(context.Context) error { return nil }

	source, target, slot := endsOfAMigration(t, cluster, movedCounter)
	require.NoError(t, source.Do(ctx, "cluster", "setslot", slot, "migrating", target.ClusterMyID(ctx).Val()).Err())
	require.ErrorContains(t, locks.TryDo(ctx, movedLock, enter), "ASK")

	require.NoError(t, source.ConfigResetStat(ctx).Err())
	waiter := testkit.Go(func() error { return locks.Do(ctx, movedLock, enter) })
	manyRedirects := regexp.MustCompile(`ASK:count=\d\d`)
	testkit.Until(t, "the client has used up its redirects", func() bool {
		return len(waiter) > 0 || manyRedirects.MatchString(source.Info(ctx, "errorstats").Val())
	})
	require.NoError(t, source.Do(ctx, "cluster", "setslot", slot, "stable").Err())
	require.NoError(t, testkit.Recv(t, waiter))
}

// endsOfAMigration returns the primary that serves the key, another primary, and the key's slot.
func endsOfAMigration(t *testing.T, cluster *testserver.Cluster, key string) (source, target *redis.Client, slot int64) {
	t.Helper()
	source, err := cluster.Client(t).MasterForKey(t.Context(), key)
	require.NoError(t, err)
	to := cluster.Primaries[0]
	if to.Addr == source.Options().Addr {
		to = cluster.Primaries[1]
	}
	return source, testserver.RedisClient(t, to.Addr), source.ClusterKeySlot(t.Context(), key).Val()
}
