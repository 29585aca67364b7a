package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
// Headers named Onceward-* give the cause. Set the producer's RequiredAcks to
// sarama.WaitForAll, or a broker's failure can lose a dead letter.
func DeadLetterTopic(producer sarama.SyncProducer, topic string) DeadLetterFunc {
	return func(ctx context.Context, m *sarama.ConsumerMessage, f adapters.Failure) error {
		if producer == nil || topic == m.Topic {
			return errors.New("kafka: DeadLetterTopic needs a producer, and a topic other than the record's own")
		}
		offset, err := ctxutil.Await(ctx, func() (int64, error) {
			_, offset, err := producer.SendMessage(deadLetter(topic, m, f))
			return offset, err
		})
		if err == nil && offset < 0 {
			err = errors.New("the broker gave no confirmation: set Producer.RequiredAcks to sarama.WaitForAll")
		}
		if err != nil {
			return fmt.Errorf("kafka: topic %q: %w", topic, err)
		}
		return nil
	}
}

func deadLetter(topic string, m *sarama.ConsumerMessage, f adapters.Failure) *sarama.ProducerMessage {
	// Only a broker's reply overwrites the offset. A nil key or value stays nil.
	letter := &sarama.ProducerMessage{Topic: topic, Offset: -1}
	if m.Key != nil {
		letter.Key = sarama.ByteEncoder(m.Key)
	}
	if m.Value != nil {
		letter.Value = sarama.ByteEncoder(m.Value)
	}
	ours := deadletter.FailureHeaders(f)
	for _, h := range m.Headers {
		if h != nil && !slices.ContainsFunc(ours, func(our [2]string) bool { return our[0] == string(h.Key) }) {
			letter.Headers = append(letter.Headers, *h)
		}
	}
	for _, h := range ours {
		letter.Headers = append(letter.Headers, sarama.RecordHeader{Key: []byte(h[0]), Value: []byte(h[1])})
	}
	return letter
}
