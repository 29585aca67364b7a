package zklock_test

import (
	"context"
	"flag"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/zklock"
)

var names = flag.Int("zk.names", 200, "how many locks the test of empty containers takes")

func nothing(context.Context) error { return nil }

func containers(t *testing.T, addr string, conn *zk.Conn) {
	const root, workers = "/containers", 16
	backend, err := zklock.Connect(t.Context(), []string{addr}, zklock.Config{Root: root})
	require.NoError(t, err)
	defer backend.Close()
	locks, err := lock.New(backend, lock.Config{CallTimeout: time.Minute})
	require.NoError(t, err)
	count := func() int32 {
		_, stat, err := conn.Exists(root)
		if !assert.NoError(t, err) {
			return -1
		}
		return stat.NumChildren
	}

	// This container is due for removal while it is in use again.
	require.NoError(t, locks.Do(t.Context(), "kept", nothing))
	kept, err := locks.Acquire(t.Context(), "kept")
	require.NoError(t, err)

	var wg sync.WaitGroup
	start := time.Now()
	for worker := range workers {
		wg.Go(func() {
			for n := worker; n < *names; n += workers {
				assert.NoError(t, locks.Do(t.Context(), strconv.Itoa(n), nothing))
			}
		})
	}
	wg.Wait()
	t.Logf("%d containers after %d locks in %v", count(), *names, time.Since(start))
	// The server's own sweep comes once a minute, which is after this wait.
	assert.Eventually(t, func() bool { return count() == 1 }, 15*time.Second, 50*time.Millisecond)
	assert.NoError(t, kept.Release(t.Context()))
}
