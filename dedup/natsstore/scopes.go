package natsstore

import (
	"context"
	"fmt"
	"strings"

	"github.com/onceward/onceward/internal/scopeset"
)

// Scopes returns the scopes that have a record, sorted. After an error, or beyond 10,000
// scopes, it returns an error with those found so far.
//
// It reads the headers of the whole bucket, as List reads a scope.
func (s *Store) Scopes(ctx context.Context) ([]string, error) {
	found := scopeset.Set{}
	for msg, err := range s.scanKeys(ctx, "*.*", true) {
		if err == nil && !msg.absent() {
			token, _, _ := strings.Cut(strings.TrimPrefix(msg.subject, subjectPrefix(s.cfg.Bucket)), ".")
			err = found.Add(scopeOfToken(token))
		}
		if err != nil {
			return found.Sorted(), wrap(fmt.Errorf("listing the scopes: %w", err))
		}
	}
	return found.Sorted(), nil
}
