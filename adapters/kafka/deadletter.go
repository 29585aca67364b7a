package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/internal/deadletter"
	"github.com/onceward/onceward/internal/ctxutil"
)

// DeadLetterFunc takes a record that cannot be handled, within 30 s. Nil says
// that the record is safe there, and lets the commit pass it. After an error or
// a crash it is called again for the same record. Calls can be concurrent.
type DeadLetterFunc func(context.Context, *sarama.ConsumerMessage, adapters.Failure) error

// Drop is the DeadLetterFunc that throws the record away.
func Drop(context.Context, *sarama.ConsumerMessage, adapters.Failure) error { return nil }

// DeadLetterTopic sends records to a topic with their key, value and headers.
// Headers named Onceward-* give the cause. A record that is too large for that is
// stored in parts, which Redrive puts together again.
//
// Set the producer's RequiredAcks to sarama.WaitForAll, or a broker's failure can
// lose a dead letter. Do not compact the topic, or a letter replaces those of its key.
func DeadLetterTopic(producer sarama.SyncProducer, topic string) DeadLetterFunc {
	return func(ctx context.Context, m *sarama.ConsumerMessage, f adapters.Failure) error {
		if producer == nil || topic == m.Topic {
			return errors.New("kafka: DeadLetterTopic needs a producer, and a topic other than the record's own")
		}
		err := deadletter.Send(neutral(m), deadletter.FailureHeaders(f, place(original(m))), func(part deadletter.Message) (string, error) {
			return produce(ctx, producer, topic, 0, part)
		})
		if err != nil {
			return fmt.Errorf("kafka: topic %q: %w", topic, err)
		}
		return nil
	}
}

// neutral returns a record in the form that all adapters share.
func neutral(m *sarama.ConsumerMessage) deadletter.Message {
	out := deadletter.Message{Key: m.Key, Value: m.Value}
	for _, h := range m.Headers {
		if h != nil {
			out.Headers = append(out.Headers, deadletter.Header{Name: string(h.Key), Value: h.Value})
		}
	}
	return out
}

// produce returns the position at which the broker has stored m. Only a producer
// with the manual partitioner looks at partition.
func produce(ctx context.Context, producer sarama.SyncProducer, topic string, partition int32, m deadletter.Message) (string, error) {
	record := newProducerMessage(topic, m.Key, m.Value)
	record.Partition = partition
	for _, h := range m.Headers {
		record.Headers = append(record.Headers, sarama.RecordHeader{Key: []byte(h.Name), Value: h.Value})
	}
	stored, err := ctxutil.Await(ctx, func() (at sarama.ConsumerMessage, err error) {
		at.Topic = topic
		at.Partition, at.Offset, err = producer.SendMessage(record)
		return at, err
	})
	switch {
	case isTooLarge(err):
		return "", fmt.Errorf("%w: %w", deadletter.ErrTooLarge, err)
	case err != nil:
		return "", err
	case stored.Offset < 0:
		return "", errUnconfirmed
	}
	return position(&stored), nil
}

var errUnconfirmed = errors.New("the broker gave no confirmation: set Producer.RequiredAcks to sarama.WaitForAll")

// newProducerMessage has an offset that only a broker's reply overwrites. A nil key or
// value stays nil.
func newProducerMessage(topic string, key, value []byte) *sarama.ProducerMessage {
	m := &sarama.ProducerMessage{Topic: topic, Offset: -1}
	if key != nil {
		m.Key = sarama.ByteEncoder(key)
	}
	if value != nil {
		m.Value = sarama.ByteEncoder(value)
	}
	return m
}

// isTooLarge knows the broker's refusals, and sarama's own, which has only its text.
func isTooLarge(err error) bool {
	refusal, refused := errors.AsType[sarama.ConfigurationError](err)
	return refused && strings.Contains(string(refusal), "Producer.MaxMessageBytes") ||
		errors.Is(err, sarama.ErrMessageSizeTooLarge) || errors.Is(err, sarama.ErrMessageSetSizeTooLarge)
}
