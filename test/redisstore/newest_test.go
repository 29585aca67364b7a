//go:build !floors

package redisstore_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/test/testserver"
)

// The oldest supported go-redis has no such client.
func TestMultiDBClientGetsAWarning(t *testing.T) {
	t.Parallel()
	client, err := redis.NewMultiDBClient(t.Context(), &redis.MultiDBOptions{
		Clients: []redis.MultiDBClientConfig{{Options: &redis.Options{Addr: testserver.Redis(t).Addr}}},
	})
	require.NoError(t, err)
	defer client.Close()
	var logs testkit.Log
	open(t, client, redisstore.Config{Logger: logs.Logger()})
	assert.Contains(t, logs.String(), "MultiDBClient")
	_, err = redisstore.New(client, redisstore.Config{Replicas: 1})
	assert.ErrorContains(t, err, "cannot wait for Replicas")
}
