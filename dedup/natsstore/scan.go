package natsstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// maxExtraEntries is how many entries a scan reads beyond twice those that were
// there when it began, before it gives up on catching up with the writers.
const maxExtraEntries = 1_000_000

// scanned is an entry that a consumer delivered.
type scanned struct {
	entry
	subject string
}

var errScanGap = errors.New("some records were lost on their way: try again")

// listIdleTime is how long the server keeps the consumer of a listing that has stopped.
const listIdleTime = 5 * time.Minute

// scanKeys yields the entries whose key matches a filter, through a temporary consumer.
func (s *Store) scanKeys(ctx context.Context, filter string, headersOnly bool) iter.Seq2[scanned, error] {
	return func(yield func(scanned, error) bool) {
		stream := streamName(s.cfg.Bucket)
		consumer, err := s.js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
			FilterSubject: subjectPrefix(s.cfg.Bucket) + filter, HeadersOnly: headersOnly,
			AckPolicy: jetstream.AckNonePolicy, Replicas: 1, MemoryStorage: true, InactiveThreshold: listIdleTime,
		})
		if err != nil {
			yield(scanned{}, err)
			return
		}
		defer func() { // After a failure, the server removes it once it is idle.
			_ = s.js.DeleteConsumer(ctx, stream, consumer.CachedInfo().Name)
		}()
		scan(ctx, consumer)(yield)
	}
}

// scan yields a new consumer's messages until none is pending.
func scan(ctx context.Context, consumer jetstream.Consumer) iter.Seq2[scanned, error] {
	return func(yield func(scanned, error) bool) {
		s := scanner{consumer: consumer, pending: consumer.CachedInfo().NumPending, progressAt: time.Now()}
		for limit := 2*s.pending + maxExtraEntries; s.pending > 0; {
			page, err := s.nextPage(ctx)
			if err == nil && s.received > limit {
				err = errors.New("records are written faster than they can be listed: try again under less load")
			}
			if err != nil {
				yield(scanned{}, err)
				return
			}
			for _, msg := range page {
				if !yield(msg, nil) {
					return
				}
			}
		}
	}
}

// scanner reads a consumer a page at a time.
type scanner struct {
	consumer          jetstream.Consumer
	received, pending uint64
	progressAt        time.Time
}

// nextPage returns up to maxReads messages, so that the largest fit the server's buffer.
func (s *scanner) nextPage(ctx context.Context) (page []scanned, _ error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	batch, err := s.consumer.FetchNoWait(maxReads)
	if err != nil {
		return nil, err
	}
	for msg := range batch.Messages() { // nats.go ends it after a second of silence.
		meta, err := msg.Metadata()
		if err != nil {
			return nil, err
		}
		if s.received++; meta.Sequence.Consumer != s.received {
			return nil, errScanGap
		}
		s.pending, s.progressAt = meta.NumPending, time.Now()
		page = append(page, scanned{entry{meta.Sequence.Stream, meta.Timestamp, msg.Headers(), msg.Data()}, msg.Subject()})
	}
	if err := batch.Error(); err != nil || len(page) > 0 {
		return page, err
	}

	// The page is empty because the pending records have expired, or its reply is missing.
	info, err := s.consumer.Info(ctx)
	switch {
	case err != nil:
		return nil, err
	case info.Delivered.Consumer != s.received:
		return nil, errScanGap
	case info.NumPending > 0 && time.Since(s.progressAt) > maxRequestTime:
		return nil, fmt.Errorf("the server has sent no record for %v", maxRequestTime)
	}
	s.pending = info.NumPending
	return nil, nil
}
