package natsstore

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/check"
)

const (
	// listIdleTime is how long the server keeps the consumer of a listing that has stopped.
	listIdleTime = 5 * time.Minute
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
	stream := streamName(s.cfg.Bucket)
	consumer, err := s.js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
		FilterSubject: subjectPrefix(s.cfg.Bucket) + scopeToken(scope) + ".*",
		AckPolicy:     jetstream.AckNonePolicy, Replicas: 1, MemoryStorage: true, InactiveThreshold: listIdleTime,
	})
	if err != nil {
		return err
	}
	defer func() { // After a failure, the server removes it once it is idle.
		_ = s.js.DeleteConsumer(ctx, stream, consumer.CachedInfo().Name)
	}()

	var (
		now    clock
		readAt time.Time
	)
	for msg, err := range scan(ctx, consumer) {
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
