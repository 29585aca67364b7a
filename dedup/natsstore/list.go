package natsstore

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/check"
)

const (
	// clockMaxAge is how long a listing uses one reading of the leader's clock.
	clockMaxAge = time.Second
)

// List implements dedup.Lister, with a temporary consumer. That may read from a
// follower, and so be a little behind Load. A record that changes meanwhile can come
// again. List fails if it has no progress for 30 s, or cannot catch up with the writers.
func (s *Store) List(ctx context.Context, scope string) iter.Seq2[dedup.Entry, error] {
	return func(yield func(dedup.Entry, error) bool) {
		if err := s.list(ctx, scope, func(e dedup.Entry) bool { return yield(e, nil) }); err != nil {
			yield(dedup.Entry{}, wrap(fmt.Errorf("listing %.140q: %w", scope, err)))
		}
	}
}

func (s *Store) list(ctx context.Context, scope string, yield func(dedup.Entry) bool) error {
	if err := check.Scope(scope); err != nil {
		return invalid(err)
	}
	var (
		now    clock
		readAt time.Time
	)
	for msg, err := range s.scanKeys(ctx, scopeToken(scope)+".*", false) {
		if err != nil {
			return err
		}
		if time.Since(readAt) > clockMaxAge {
			if now, err = s.leader.clock(ctx); err != nil {
				return err
			}
			readAt = time.Now()
		}
		if msg.absent() {
			continue
		}
		id, err := decodeID(msg.subject)
		if err != nil {
			return err
		}
		r, err := msg.record()
		if err != nil {
			return fmt.Errorf("subject %s: %w", msg.subject, err)
		}
		if !yield(dedup.Entry{Key: dedup.Key{Scope: scope, ID: id}, Record: msg.countDown(r, now)}) {
			return nil
		}
	}
	return nil
}
