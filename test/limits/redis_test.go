//go:build linux

package limits_test

import (
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/internal/testkit"
)

func TestRedis(t *testing.T) {
	check(t, usualCaps, []limit{
		{"scopes that are listed", 10_000, 20_000, "more than 10000 scopes", func(t *testing.T, n int) error {
			server := miniredis.RunT(t)
			for _, scope := range names(n) {
				require.NoError(t, server.Set("onceward:"+scope+":id", "1"))
			}
			client := redis.NewClient(&redis.Options{Addr: server.Addr(), ReadTimeout: testkit.Patience})
			defer client.Close()
			store, err := redisstore.New(client, redisstore.Config{})
			require.NoError(t, err)
			scopes, err := store.Scopes(t.Context())
			require.Equal(t, 10_000, len(scopes))
			return err
		}},
	})
}
