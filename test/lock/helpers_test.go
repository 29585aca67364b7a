package lock_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/lock"
)

func nothing(context.Context) error { return nil }

func locker(t *testing.T, backend lock.Backend, cfg lock.Config) *lock.Locker {
	t.Helper()
	locks, err := lock.New(backend, cfg)
	require.NoError(t, err)
	return locks
}
