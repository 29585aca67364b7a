package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/outbox"
)

// outboxIDHeader has the id of an outbox's message. It is stored format.
const outboxIDHeader = "Onceward-Message-Id"

// Publisher returns an outbox.Publisher on the producer, or nil for a nil one.
//
// Set the producer's RequiredAcks to sarama.WaitForAll, or a broker's failure can lose a
// message. Keep its default partitioner, or another that goes by the key.
func Publisher(producer sarama.SyncProducer) outbox.Publisher {
	if producer == nil {
		return nil
	}
	return publisher{producer}
}

type publisher struct{ producer sarama.SyncProducer }

func (p publisher) Publish(ctx context.Context, records []outbox.Record) []error {
	errs := p.send(ctx, records)
	unusable := map[string]error{} // by topic
	for i, err := range errs {
		if len(records) > 1 && mayBeAnothers(err) {
			err = p.send(ctx, records[i:i+1])[0]
		}
		switch errs[i] = err; {
		case isAny(err, sarama.ErrUnknownTopicOrPartition, sarama.ErrInvalidTopic, sarama.ErrTopicAuthorizationFailed):
			unusable[records[i].Topic] = middleware.Permanent(fmt.Errorf("kafka: the topic %q must exist, and allow Write: %w", records[i].Topic, err))
		case isTooLarge(err):
			errs[i] = middleware.Permanent(fmt.Errorf("kafka: raise the limit of the topic and of Producer.MaxMessageBytes: %w", err))
		case errors.Is(err, sarama.ErrInvalidRecord):
			errs[i] = middleware.Permanent(fmt.Errorf("kafka: the topic refuses it, as a compacted one does a record without a key: %w", err))
		}
	}
	for i, err := range errs { // After a topic's first few errors, sarama gives the rest none of their own.
		if refusal := unusable[records[i].Topic]; err != nil && refusal != nil {
			errs[i] = refusal
		}
	}
	return errs
}

// mayBeAnothers reports an error with which a broker refuses all the records that
// travel with the one at fault.
func mayBeAnothers(err error) bool {
	return isAny(err, sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge, sarama.ErrInvalidRecord)
}

func isAny(err error, targets ...error) bool {
	return err != nil && slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func (p publisher) send(ctx context.Context, records []outbox.Record) []error {
	messages := make([]*sarama.ProducerMessage, len(records))
	for i, r := range records {
		m := newProducerMessage(r.Topic, r.Key, r.Value)
		m.Metadata, m.Headers = i, []sarama.RecordHeader{{Key: []byte(outboxIDHeader), Value: []byte(r.ID)}}
		if len(r.Headers) > 0 {
			for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
				m.Headers = append(m.Headers, sarama.RecordHeader{Key: []byte(name), Value: []byte(r.Headers[name])})
			}
		}
		messages[i] = m
	}
	_, err := ctxutil.Await(ctx, func() (struct{}, error) { return struct{}{}, p.producer.SendMessages(messages) })
	failures, itemized := errors.AsType[sarama.ProducerErrors](err)
	if err != nil && !itemized {
		return slices.Repeat([]error{err}, len(records))
	}
	errs := make([]error, len(records))
	for i, m := range messages {
		if m.Offset < 0 {
			errs[i] = errUnconfirmed
		}
	}
	for _, failure := range failures {
		errs[failure.Msg.Metadata.(int)] = failure.Err
	}
	return errs
}
