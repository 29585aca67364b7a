package main

import (
	"context"
	"time"

	"github.com/IBM/sarama"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/adapters/nats"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/monitor"
)

// This file is the part to copy, with clients.go for another Kafka client. The others run the demonstration.

// newGuard is the same in every instance of a service. The store comes from
// redisstore.New or natsstore.New.
func newGuard(store dedup.Store, scope string, mon *monitor.Monitor) (*middleware.Guard, error) {
	// The short lease keeps the demonstration short. The default is a minute.
	return middleware.New(store, middleware.Config{Scope: scope, Lease: 5 * time.Second, Observer: mon.Guard})
}

// chargeFunc is the business. If middleware.AttemptFrom(ctx).Interrupted is set,
// an earlier run may have charged the card: look before charging it again.
type chargeFunc func(ctx context.Context, order []byte) error

// maxAttempts is how often an order may fail through its own fault before it is
// dead-lettered. Its first two crashes do not count, since any order in the process
// may have caused them. The low number keeps the demonstration short. The default is 10.
const maxAttempts = 2

// deadLetterName names the topic, or the subject, for the orders that are given up.
// Create it, or a stream that stores it, beforehand.
func deadLetterName(source string) string { return source + "-dead" }

// consumeKafka takes an id such as kafka.JSONField("id"). The producer sends the dead
// letters: give it RequiredAcks = sarama.WaitForAll.
func consumeKafka(ctx context.Context, guard *middleware.Guard, group kafka.Group, producer sarama.SyncProducer, id kafka.IDFunc, charge chargeFunc) error {
	handler, err := kafka.NewHandler(guard, func(ctx context.Context, m *sarama.ConsumerMessage) error {
		return charge(ctx, m.Value)
	}, kafka.Config{
		ID: id, Concurrency: 8,
		MaxAttempts: maxAttempts, DeadLetter: kafka.DeadLetterTopic(producer, deadLetterName(group.Topics[0])),
	})
	if err != nil {
		return err
	}
	return kafka.Consume(ctx, group, handler)
}

// consumeJetStream takes an id such as nats.JSONField("id").
func consumeJetStream(ctx context.Context, guard *middleware.Guard, js jetstream.JetStream, stream, durable string, id nats.IDFunc, charge chargeFunc) error {
	consumer, err := js.Consumer(ctx, stream, durable)
	if err != nil {
		return err
	}
	return nats.Run(ctx, consumer, guard, func(ctx context.Context, m jetstream.Msg) error {
		return charge(ctx, m.Data())
	}, nats.Config{
		ID: id, Concurrency: 16,
		MaxAttempts: maxAttempts, DeadLetter: nats.DeadLetterSubject(js, deadLetterName(stream)),
	})
}
