package kafka

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters/internal/record"
	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
)

const (
	// fetchBytes is what one fetch asks for. A broker sends a larger batch whole.
	fetchBytes = 1 << 20
	// fetchTries bounds the tries of one fetch, which outlast a change of leader.
	fetchTries = 6
)

var fetchPause = backoff.Policy{Min: 250 * time.Millisecond, Max: 5 * time.Second}

// logReader reads a known range of a partition. It makes its own fetches, because
// sarama's consumer does not tell when it has passed offsets that hold no record,
// and so cannot tell the end of the range from an outage.
type logReader struct{ client sarama.Client }

// span is the offsets of a partition from start up to, but without, end.
type span struct {
	topic      string
	partition  int32
	start, end int64
}

// spans returns what each partition holds now.
func (r logReader) spans(topic string) ([]span, error) {
	partitions, err := r.client.Partitions(topic)
	spans := make([]span, len(partitions))
	for i := 0; i < len(spans) && err == nil; i++ {
		spans[i], err = r.span(topic, partitions[i])
	}
	return spans, err
}

func (r logReader) span(topic string, partition int32) (s span, err error) {
	s = span{topic: topic, partition: partition}
	if s.start, err = r.client.GetOffset(topic, partition, sarama.OffsetOldest); err == nil {
		s.end, err = r.client.GetOffset(topic, partition, sarama.OffsetNewest)
	}
	return s, err
}

// recordAt returns nil if there is no record there.
func (r logReader) recordAt(ctx context.Context, at record.Location) (*sarama.ConsumerMessage, error) {
	for m, err := range r.records(ctx, span{at.Topic, at.Partition, at.Offset, at.Offset + 1}) {
		return m, err
	}
	return nil, nil
}

// records yields those of a span that are still there. An error ends the sequence.
func (r logReader) records(ctx context.Context, s span) iter.Seq2[*sarama.ConsumerMessage, error] {
	return func(yield func(*sarama.ConsumerMessage, error) bool) {
		for failures := 0; s.start < s.end; {
			from := s
			got, err := ctxutil.Await(ctx, func() (page, error) { return r.fetch(from) })
			if err != nil {
				denied := errors.Is(err, sarama.ErrTopicAuthorizationFailed)
				if failures++; denied || failures == fetchTries || !ctxutil.Sleep(ctx, fetchPause.Delay(failures-1)) {
					yield(nil, fmt.Errorf("reading %s/%d/%d: %w", s.topic, s.partition, s.start, err))
					return
				}
				continue
			}
			for _, m := range got.records {
				if !yield(m, nil) {
					return
				}
			}
			s.start, failures = got.next, 0
		}
	}
}

// page is the result of one fetch, and the offset at which to go on.
type page struct {
	records []*sarama.ConsumerMessage
	next    int64
}

func (r logReader) fetch(s span) (page, error) {
	block, err := r.fetchBlock(s)
	if errors.Is(err, sarama.ErrOffsetOutOfRange) { // Retention has moved the start, or the topic is a new one.
		now, err := r.span(s.topic, s.partition)
		if now.start <= s.start {
			return page{next: s.end}, err
		}
		return page{next: now.start}, err
	} else if err != nil {
		_ = r.client.RefreshMetadata(s.topic) // The next try reports what is wrong.
		return page{}, err
	}

	p := page{next: s.start}
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil {
			return page{}, errors.New("the records are older than Kafka 0.11, and have no headers")
		} else if batch.PartialTrailingRecord {
			break
		}
		p.next = batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
		for _, record := range batch.Records {
			m := &sarama.ConsumerMessage{
				Topic: s.topic, Partition: s.partition, Offset: batch.FirstOffset + record.OffsetDelta,
				Timestamp: batch.FirstTimestamp.Add(record.TimestampDelta), Key: record.Key, Value: record.Value, Headers: record.Headers,
			}
			if batch.LogAppendTime {
				m.Timestamp = batch.MaxTimestamp
			}
			if !batch.Control && m.Offset >= s.start && m.Offset < s.end {
				p.records = append(p.records, m)
			}
		}
	}
	if p.next <= s.start { // sarama leaves out a batch that compaction has emptied.
		p.next = s.start + 1
	}
	return p, nil
}

func (r logReader) fetchBlock(s span) (*sarama.FetchResponseBlock, error) {
	leader, epoch, err := r.client.LeaderAndEpoch(s.topic, s.partition)
	if err != nil {
		return nil, err
	}
	request := &sarama.FetchRequest{Version: 4, MaxBytes: sarama.MaxResponseSize}
	if r.client.Config().Version.IsAtLeast(sarama.V2_1_0_0) {
		request.Version, request.SessionEpoch = 10, -1 // This one can carry zstd.
	}
	request.AddBlock(s.topic, s.partition, s.start, fetchBytes, epoch)
	response, err := leader.Fetch(request)
	if err != nil {
		_ = leader.Close() // The client then connects again.
		return nil, err
	}
	block := response.GetBlock(s.topic, s.partition)
	if block == nil {
		return nil, sarama.ErrIncompleteResponse
	} else if !errors.Is(block.Err, sarama.ErrNoError) {
		return nil, block.Err
	}
	return block, nil
}
