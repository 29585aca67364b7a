package main

import (
	"context"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/adapters/franz"
	"github.com/onceward/onceward/adapters/kafkago"
	"github.com/onceward/onceward/middleware"
)

// consumeFranz is consumeKafka on franz-go. opts name the brokers, the group and the topic.
func consumeFranz(ctx context.Context, guard *middleware.Guard, opts []kgo.Opt, producer *kgo.Client, topic string, id franz.IDFunc, charge chargeFunc) error {
	handler, err := franz.NewHandler(guard, func(ctx context.Context, r *kgo.Record) error {
		return charge(ctx, r.Value)
	}, franz.Config{
		ID: id, Concurrency: 8,
		MaxAttempts: maxAttempts, DeadLetter: franz.DeadLetterTopic(producer, deadLetterName(topic)),
	})
	if err != nil {
		return err
	}
	return handler.Run(ctx, opts...)
}

// consumeKafkaGo is consumeKafka on kafka-go.
func consumeKafkaGo(ctx context.Context, guard *middleware.Guard, group kafka.ConsumerGroupConfig, writer *kafka.Writer, id kafkago.IDFunc, charge chargeFunc) error {
	handler, err := kafkago.NewHandler(guard, func(ctx context.Context, m kafka.Message) error {
		return charge(ctx, m.Value)
	}, kafkago.Config{
		ID: id, Concurrency: 8,
		MaxAttempts: maxAttempts, DeadLetter: kafkago.DeadLetterTopic(writer, deadLetterName(group.Topics[0])),
	})
	if err != nil {
		return err
	}
	return handler.Run(ctx, group)
}
