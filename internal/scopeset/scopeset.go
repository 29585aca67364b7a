// Package scopeset collects the answer of a store's Scopes.
package scopeset

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/check"
)

// maxScopes bounds a Set.
const maxScopes = 10_000

// Set is a set of scopes.
type Set map[string]bool

// Add ignores a name that cannot be a scope, and fails if the Set is full.
func (s Set) Add(scope string) error {
	switch {
	case s[scope] || check.Scope(scope) != nil:
	case len(s) == maxScopes:
		return fmt.Errorf("there are more than %d scopes, and the rest are left out", maxScopes)
	default:
		s[strings.Clone(scope)] = true // It may be part of a long key.
	}
	return nil
}

// Sorted returns the scopes.
func (s Set) Sorted() []string { return slices.Sorted(maps.Keys(s)) }
