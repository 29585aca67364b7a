package zklock

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/lock"
)

func TestEachDialResolvesTheName(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	errUnknown := errors.New("no such host")
	ips, lookupErr := []string(nil), errUnknown
	dial := resolver(func(context.Context, string) ([]string, error) { return ips, lookupErr }).dial

	_, err = dial("tcp", "ensemble:"+port, time.Minute)
	assert.ErrorIs(t, err, errUnknown)
	ips, lookupErr = []string{"::1", "127.0.0.1"}, nil
	for range 10 {
		conn, err := dial("tcp4", "ensemble:"+port, time.Minute) // On tcp4 the first address fails.
		require.NoError(t, err)
		assert.NoError(t, conn.Close())
	}
}

func TestTheClientPausesOnlyAfterAllServersFailed(t *testing.T) {
	var h hosts
	require.Error(t, h.Init([]string{"a:b:c"}))
	require.NoError(t, h.Init([]string{"a:1", "b:1"}))
	for range 2 {
		var pauses []bool
		for range 5 {
			_, pause := h.Next()
			pauses = append(pauses, pause)
		}
		assert.Equal(t, []bool{false, false, true, false, true}, pauses)
		h.Connected()
	}
}

func TestConnectSaysWhyNoServerAnswered(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	tries := 0
	_, err := Connect(ctx, []string{"a:1", "b:1"}, Config{Dial: func(string, string, time.Duration) (net.Conn, error) {
		if tries++; tries == 2 {
			cancel()
		}
		return nil, errors.New("no such host")
	}})
	assert.ErrorIs(t, err, lock.ErrUnavailable)
	assert.ErrorContains(t, err, "no such host")
}
