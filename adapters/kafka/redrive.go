package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/internal/deadletter"
	"github.com/onceward/onceward/adapters/internal/record"
	"github.com/onceward/onceward/internal/ctxutil"
)

// DeadLetters is a topic that DeadLetterTopic has written to.
type DeadLetters struct {
	// Brokers are host:port addresses of the cluster. At least one is required.
	Brokers []string
	// Topic is the one that DeadLetterTopic was given. It is required.
	Topic string
	// Sarama, if set, gives the TLS, SASL, version and compression. It is copied.
	Sarama *sarama.Config
}

// Redrive lists the dead letters that are there when it starts, and sends those that
// cfg selects back to the partitions that they came from. Each keeps its id and its
// Interrupted, so it runs once in the scope that gave it up, and is a duplicate in
// a scope that still remembers handling it.
//
// It is safe to interrupt and to run again. It goes on after a letter that cannot be
// sent, stops at any other error, and returns an error for both. The result counts
// what was done until then.
func Redrive(ctx context.Context, from DeadLetters, cfg adapters.RedriveConfig) (adapters.RedriveResult, error) {
	result, err := redrive(ctx, from, cfg)
	if err != nil {
		return result, fmt.Errorf("kafka: redriving %q: %w", from.Topic, err)
	}
	return result, nil
}

func redrive(ctx context.Context, from DeadLetters, cfg adapters.RedriveConfig) (none adapters.RedriveResult, _ error) {
	if len(from.Brokers) == 0 || from.Topic == "" {
		return none, errors.New("give the Brokers and the Topic of the dead letters")
	}
	if err := cmp.Or(deadletter.Validate(cfg), ctx.Err()); err != nil {
		return none, err
	}
	settings := *cmp.Or(from.Sarama, sarama.NewConfig())
	settings.Metadata.AllowAutoTopicCreation = false
	settings.Producer.RequiredAcks, settings.Producer.Partitioner = sarama.WaitForAll, sarama.NewManualPartitioner
	settings.Producer.Return.Successes, settings.Producer.Return.Errors = true, true
	settings.Producer.Transaction.ID = ""
	// The topic's own limit decides, and sarama wants this one below its request size.
	settings.Producer.MaxMessageBytes = int(sarama.MaxRequestSize) - 1

	client, err := sarama.NewClient(from.Brokers, &settings)
	if err != nil {
		return none, fmt.Errorf("connecting: check the addresses, TLS and SASL: %w", err)
	}
	defer client.Close()
	producer, err := sarama.NewSyncProducerFromClient(client)
	if err != nil {
		return none, err
	}
	defer producer.Close()
	return deadletter.Redrive(ctx, &letterTopic{logReader{client}, producer, from.Topic}, cfg)
}

// letterTopic is a deadletter.Broker.
type letterTopic struct {
	logReader
	producer sarama.SyncProducer
	name     string
}

func (t *letterTopic) Messages(ctx context.Context) iter.Seq2[deadletter.Stored, error] {
	return func(yield func(deadletter.Stored, error) bool) {
		spans, err := ctxutil.Await(ctx, func() ([]span, error) { return t.spans(t.name) })
		if errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
			err = fmt.Errorf("give the topic that DeadLetterTopic writes to: %w", err)
		}
		if err != nil {
			yield(deadletter.Stored{}, err)
			return
		}
		for _, s := range spans {
			for m, err := range t.records(ctx, s) {
				if err != nil {
					yield(deadletter.Stored{}, err)
					return
				}
				if r := view(m); !yield(deadletter.Stored{Message: r.Message, Position: r.Position(), Place: r.Place(), Time: r.Timestamp}, nil) {
					return
				}
			}
		}
	}
}

func (t *letterTopic) Read(ctx context.Context, reference string) (deadletter.Message, error) {
	at, ok := record.ParseLocation(reference)
	if !ok || at.Topic != t.name {
		return deadletter.Message{}, deadletter.LetterError{Err: errors.New("it is not in this topic: redrive the topic that the letter was first written to")}
	}
	m, err := t.recordAt(ctx, at)
	if err != nil {
		return deadletter.Message{}, err
	} else if m == nil {
		return deadletter.Message{}, deadletter.LetterError{Err: errors.New("retention or compaction has deleted it")}
	}
	return view(m).Message, nil
}

// Origin looks the record up if the letter, being of format version 1, does not say
// what timestamp it had.
func (t *letterTopic) Origin(ctx context.Context, letter deadletter.Message) (string, error) {
	origin := deadletter.Origin(letter.Get, record.DefaultIDPrefix)
	at, ok := record.ParseLocation(deadletter.Position(letter.Get))
	if origin != "" || !ok {
		return origin, nil
	}
	m, err := t.recordAt(ctx, at)
	switch {
	case errors.Is(err, sarama.ErrTopicAuthorizationFailed), errors.Is(err, sarama.ErrUnknownTopicOrPartition):
		return "", nil
	case err != nil:
		return "", err
	case m == nil || !slices.Equal(m.Value, letter.Value): // It is deleted, or the topic is a new one.
		return "", nil
	}
	first, _ := view(m).Origin()
	return first.Place(), nil
}

func (t *letterTopic) SendBack(ctx context.Context, letter, m deadletter.Message) error {
	from := deadletter.Position(letter.Get)
	at, ok := record.ParseLocation(from)
	if !ok || at.Topic == t.name {
		return deadletter.LetterError{Err: fmt.Errorf("it comes from %.300q, which is no other Kafka topic: send it back yourself", from)}
	}
	_, err := newProducer(t.producer).SendOne(ctx, record.Record{Location: at, Message: m})
	for _, refusal := range []error{sarama.ErrUnknownTopicOrPartition, sarama.ErrInvalidPartition, sarama.ErrInvalidTopic, sarama.ErrTopicAuthorizationFailed} {
		if errors.Is(err, refusal) {
			return deadletter.LetterError{Err: fmt.Errorf("partition %d of %q must exist, and allow Write: %w", at.Partition, at.Topic, err)}
		}
	}
	return err
}
