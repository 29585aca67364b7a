// Oldworker is a worker on sarama and Redis. The harness builds it against the released library.
package main

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/test/chaos/worker"
)

func main() { worker.Main(work) }

func work(ctx context.Context, p *worker.Process) error {
	client, replicas := p.Redis()
	defer client.Close()
	store, err := redisstore.New(client, redisstore.Config{Replicas: replicas})
	if err != nil {
		return err
	}
	guard, err := p.Guard(store)
	if err != nil {
		return err
	}
	handler, err := kafka.NewHandler(guard, func(ctx context.Context, _ *sarama.ConsumerMessage) error {
		failures, _ := p.Handle(ctx, []middleware.Attempt{middleware.AttemptFrom(ctx)}, nil)
		return failures[0]
	}, kafka.Config{
		ID:          func(m *sarama.ConsumerMessage) (string, error) { return p.ID(m.Value) },
		Concurrency: 8, MinBackoff: worker.MinBackoff, MaxBackoff: worker.MaxBackoff, Grace: worker.Grace,
		// The release counts more than a message's own failures, so only a permanent one is given up.
		MaxAttempts: 1 << 30,
		DeadLetter: func(_ context.Context, _ *sarama.ConsumerMessage, f adapters.Failure) error {
			p.Note(worker.DeadLettered, f.ID, false)
			return nil
		},
	})
	if err != nil {
		return err
	}
	cfg := sarama.NewConfig()
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	group, err := sarama.NewConsumerGroup(p.BrokerAddrs, worker.Name, cfg)
	if err != nil {
		return err
	}
	defer group.Close()
	return kafka.Run(ctx, group, []string{worker.Name}, handler)
}
