package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/internal/stored"
	"github.com/onceward/onceward/internal/text"
)

// This file guesses what was meant by a scope or an id that the store does not know.
// A guess is only printed, and one that fails or takes too long is left out.

// guessTimeout bounds the search for a guess, which may scan the store.
const guessTimeout = 3 * time.Second

// position matches <topic>/<partition>/<offset> and <stream>/<sequence>.
var position = regexp.MustCompile(`^[^/]+/\d+(/\d+)?$`)

// briefly returns what a search finds within guessTimeout, or the zero value.
func briefly[T any](s *session, search func(context.Context) T) T {
	ctx, cancel := context.WithTimeout(s.ctx, min(s.Timeout, guessTimeout))
	defer cancel()
	found, _ := ctxutil.Await(ctx, func() (T, error) { return search(ctx), nil })
	return found
}

// guess returns the first advice that the searches give in time, or "".
func (s *session) guess(searches ...func(context.Context) string) string {
	return briefly(s, func(ctx context.Context) string {
		for _, search := range searches {
			if advice := search(ctx); advice != "" {
				return advice
			}
		}
		return ""
	})
}

// warnNoRecord has to come before anything is written under the key.
func (s *session) warnNoRecord(marks store, key dedup.Key) {
	advice := s.guess(lowerCaseScope(marks, key), idAtPosition(marks, key), otherScope(marks, key.Scope))
	warn("there was no record of %s in the scope %s: %s", text.ID(key.ID), key.Scope,
		cmp.Or(advice, positionAdvice(key.ID), "onceward list "+key.Scope+" has the ids that are running or failing"))
}

func (s *session) warnEmptyScope(marks store, scope string) {
	if advice := s.guess(otherScope(marks, scope)); advice != "" {
		warn("there is no record in the scope %s: %s", scope, advice)
	}
}

func positionAdvice(id string) string {
	if !position.MatchString(id) {
		return ""
	}
	return "the id looks like a position; the log has a message's id after id="
}

// lowerCaseScope finds the most common slip with one read.
func lowerCaseScope(marks store, key dedup.Key) func(context.Context) string {
	return func(ctx context.Context) string {
		lower := dedup.Key{Scope: strings.ToLower(key.Scope), ID: key.ID}
		if lower == key {
			return ""
		}
		if r, err := marks.Load(ctx, lower); err != nil || r.State == dedup.Absent {
			return ""
		}
		return wrongCase(lower.Scope)
	}
}

func wrongCase(meant string) string { return "scopes are case-sensitive; did you mean " + meant + "?" }

// otherScope looks among all scopes.
func otherScope(marks store, scope string) func(context.Context) string {
	return func(ctx context.Context) string {
		scopes, err := marks.Scopes(ctx)
		if slices.Contains(scopes, scope) {
			return ""
		}
		for _, other := range scopes {
			if strings.EqualFold(other, scope) {
				return wrongCase(other)
			}
		}
		if err != nil {
			return ""
		}
		return "the store does not know that scope, and onceward scopes lists those that it does"
	}
}

// idAtPosition looks for the default id of a position, which has a timestamp at its end.
func idAtPosition(marks store, key dedup.Key) func(context.Context) string {
	return func(ctx context.Context) string {
		if !position.MatchString(key.ID) {
			return ""
		}
		onKafka, onJetStream := key.ID+"/", strings.Replace(key.ID, "/", "/seq/", 1)+"/"
		for e, err := range marks.List(ctx, key.Scope) {
			id := strings.TrimPrefix(e.ID, stored.InvalidPrefix)
			if err == nil && (strings.HasPrefix(id, onKafka) || strings.HasPrefix(id, onJetStream)) {
				return fmt.Sprintf("that is a position, and not an id; did you mean %s?", text.ID(e.ID))
			}
		}
		return ""
	}
}
