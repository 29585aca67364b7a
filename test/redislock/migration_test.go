package redislock_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/redislock"
	"github.com/onceward/onceward/test/testserver"
)

// A free lock has no key while its counter has, and Redis refuses a script on
// such a pair for as long as their slot migrates.
func TestDoWaitsWhileTheSlotMigrates(t *testing.T) {
	t.Parallel()
	const name, counter = "123456789x", "onceward/fence:{07}"
	ctx, cluster := t.Context(), testserver.RedisCluster(t, false)
	client := cluster.Client(t)
	locks, err := lock.New(open(t, client, redislock.Config{}), lock.Config{})
	require.NoError(t, err)
	var tokens []int64
	enter := func(ctx context.Context) error {
		token, _ := lock.Fence(ctx, name)
		tokens = append(tokens, token)
		return nil
	}
	require.NoError(t, locks.Do(ctx, name, enter))

	source, err := client.MasterForKey(ctx, counter)
	require.NoError(t, err)
	to := cluster.Primaries[0]
	if to.Addr == source.Options().Addr {
		to = cluster.Primaries[1]
	}
	target, slot := testserver.RedisClient(t, to.Addr), source.ClusterKeySlot(ctx, counter).Val()
	targetID := target.ClusterMyID(ctx).Val()
	require.NoError(t, target.Do(ctx, "cluster", "setslot", slot, "importing", source.ClusterMyID(ctx).Val()).Err())
	require.NoError(t, source.Do(ctx, "cluster", "setslot", slot, "migrating", targetID).Err())

	err = locks.TryDo(ctx, name, enter)
	assert.ErrorIs(t, err, lock.ErrUnavailable, "nobody holds it, so it is not busy")
	assert.ErrorContains(t, err, "TRYAGAIN")

	// A caller that gives up must not take the one behind it along.
	require.NoError(t, source.ConfigResetStat(ctx).Err())
	impatient := testkit.Go(func() error { return locks.Do(ctx, name, enter, lock.WithWait(time.Second)) })
	testkit.Until(t, "it was refused", func() bool { return strings.Contains(source.Info(ctx, "errorstats").Val(), "TRYAGAIN") })
	patient := testkit.Go(func() error { return locks.Do(ctx, name, enter) })
	assert.ErrorIs(t, testkit.Recv(t, impatient), lock.ErrUnavailable)

	require.NoError(t, source.Migrate(ctx, "127.0.0.1", to.Port(), counter, 0, testkit.Patience).Err())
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
