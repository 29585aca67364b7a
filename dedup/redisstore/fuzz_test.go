package redisstore

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/redisconn"
)

func FuzzScopeOfKey(f *testing.F) {
	f.Add("payments", "a:b")
	f.Add("@packed", "payments")
	f.Fuzz(func(t *testing.T, scope, id string) {
		if check.Scope(scope) != nil {
			t.Skip()
		}
		require.Equal(t, scope, scopeOf(keyOf(dedup.Key{Scope: scope, ID: id})))
		require.Equal(t, scope, scopeOf(redisconn.NoticeKey(scope)))
	})
}
