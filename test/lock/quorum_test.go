package lock_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
)

// survives kills servers under a holder, and wants both it and a contender to go on.
func survives(t *testing.T, s site, victims ...site) *lock.Locker {
	var renewals atomic.Int32
	a := testkit.Locker(t, s.open(t, direct), lock.Config{Observer: func(e lock.Event) {
		if e.Kind == lock.EventRenewed && e.Err == nil {
			renewals.Add(1)
		}
	}})
	b := testkit.Locker(t, s.open(t, direct), lock.Config{})
	lease, err := a.Acquire(t.Context(), "n", lock.WithRenewEvery(200*time.Millisecond))
	require.NoError(t, err)
	for _, victim := range victims {
		victim.kill()
	}
	before := renewals.Load()
	testkit.Until(t, "it renews", func() bool { return renewals.Load() > before+1 })
	assert.ErrorIs(t, b.TryDo(t.Context(), "n", nothing), lock.ErrBusy)
	require.NoError(t, lease.Release(t.Context()))
	assert.NoError(t, b.Do(t.Context(), "n", nothing))
	return b
}

func TestQuorumSurvivesTwoOfFiveAndRefusesWithThree(t *testing.T) {
	t.Parallel()
	members := fiveRedis(t)
	locks := survives(t, quorumSite(members...), members[:2]...)
	members[2].kill()
	err := locks.Do(t.Context(), "n", nothing)
	assert.ErrorIs(t, err, lock.ErrUnavailable)
	assert.NotErrorIs(t, err, lock.ErrBusy)
	testkit.Until(t, "the minority is undone", func() bool { return members[3].stored()+members[4].stored() == 0 })
}

func TestMixedQuorumSurvivesRedis(t *testing.T) {
	t.Parallel()
	cache := redisSite(t)
	survives(t, quorumSite(cache, sites["postgres"](t), etcdSite(t)), cache)
}
