package redisstore

import (
	"context"
	"strings"

	"github.com/onceward/onceward/internal/redisconn"
	"github.com/onceward/onceward/internal/scopeset"
)

// Scopes implements dedup.ScopeLister, with a SCAN of all keys on each primary. A scope
// whose marks are all packed is found by its notice, which outlasts them by some seconds.
func (s *Store) Scopes(ctx context.Context) ([]string, error) {
	found := scopeset.Set{}
	for keys, err := range redisconn.Scan(ctx, s.client, keyPrefix) {
		if err != nil {
			return found.Sorted(), wrap(err)
		}
		for _, key := range keys {
			if err := found.Add(scopeOf(key)); err != nil {
				return found.Sorted(), wrap(err)
			}
		}
	}
	return found.Sorted(), nil
}

// scopeOf returns the scope of a record or a notice. For any other key it returns no valid scope.
func scopeOf(key string) string {
	if scope, isNotice := strings.CutPrefix(key, redisconn.NoticeKey("")); isNotice {
		return scope
	}
	if scope, _, isRecord := strings.Cut(key[len(keyPrefix):], ":"); isRecord {
		return scope
	}
	return ""
}
