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

// scanned is an entry with the subject that it is stored under.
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
		all := scanner{leader: s.leader, filter: filter, consumer: consumer, pending: consumer.CachedInfo().NumPending, progressAt: time.Now()}
		all.run(ctx, yield)
	}
}

// scanner reads a new consumer a page at a time, up to the end of the stream.
//
// A pending count of 0 does not prove that end. When a key is rewritten, the server takes
// its old entry off the count before it adds the new one.
type scanner struct {
	leader   *leader
	filter   string
	consumer jetstream.Consumer

	received, pending uint64 // what the consumer has delivered, and says that it has left
	revision          uint64 // the highest so far; all entries up to it have been read
	progressAt        time.Time
}

func (s *scanner) run(ctx context.Context, yield func(scanned, error) bool) {
	for left, last := int(2*s.pending+maxExtraEntries), false; !last; {
		var page []scanned
		var err error
		page, last, err = s.nextPage(ctx)
		if left -= len(page); err == nil && left < 0 {
			err = errors.New("records are written faster than they can be listed: try again under less load")
		}
		if err != nil {
			yield(scanned{}, err)
			return
		}
		for _, msg := range page {
			s.revision = max(s.revision, msg.revision)
			if !yield(msg, nil) {
				return
			}
		}
	}
}

// nextPage returns the next entries, and whether they are the last.
func (s *scanner) nextPage(ctx context.Context) (page []scanned, last bool, err error) {
	if page, err = s.fetch(ctx); err != nil || len(page) > 0 {
		// The server cuts a page short only when it finds no further entry in the stream.
		return page, s.pending == 0 && len(page) < maxReads, err
	}

	// The page is empty because the count is 0, the pending records have expired, or its reply is missing.
	info, err := s.consumer.Info(ctx)
	switch {
	case err != nil:
		return nil, false, err
	case info.Delivered.Consumer != s.received:
		return nil, false, errScanGap
	case info.NumPending > 0 && time.Since(s.progressAt) > maxRequestTime:
		return nil, false, fmt.Errorf("the server has sent no record for %v", maxRequestTime)
	case info.NumPending > 0:
		return nil, false, nil
	}
	next, err := s.leader.next(ctx, s.filter, s.revision)
	if err != nil || next.revision == 0 {
		return nil, true, err
	}
	s.progressAt = time.Now()
	return []scanned{next}, false, nil
}

// fetch returns up to maxReads messages, so that the largest fit the server's buffer.
func (s *scanner) fetch(ctx context.Context) (page []scanned, _ error) {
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
	return page, batch.Error()
}
