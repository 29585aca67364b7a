package zklock_test

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/zklock"
	"github.com/onceward/onceward/test/faultproxy"
)

// unresolvable has an empty label, so its look-up fails without a DNS query.
const unresolvable = "gone..invalid:2181"

func unresolvedName(t *testing.T, addr string) {
	backend, err := zklock.Connect(t.Context(), []string{unresolvable, addr}, zklock.Config{})
	require.NoError(t, err)
	backend.Close()
}

func movedName(t *testing.T, addr string) {
	old := faultproxy.New(t, addr)
	_, port, _ := net.SplitHostPort(old.Addr)
	name := "localhost:" + port
	var current atomic.Value
	current.Store(old.Addr)
	backend, err := zklock.Connect(t.Context(), []string{name}, zklock.Config{
		Dial: func(network, address string, timeout time.Duration) (net.Conn, error) {
			if address != name {
				return nil, fmt.Errorf("got %s instead of the name", address)
			}
			return net.DialTimeout(network, current.Load().(string), timeout)
		},
	})
	require.NoError(t, err)
	defer backend.Close()
	req := lock.Request{Name: "moved", Owner: "own", Lease: time.Hour}
	_, err = backend.Acquire(t.Context(), req)
	require.NoError(t, err)

	current.Store(addr)
	old.Refuse()
	old.Cut()
	testkit.Until(t, "it has reconnected", func() bool { _, err := backend.Renew(t.Context(), req); return err == nil })
	assert.NoError(t, backend.Release(t.Context(), req))
}
