package kafka_test

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/internal/embedded"
	"github.com/onceward/onceward/middleware"
)

func ExampleRun() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	broker, _ := embedded.Kafka("orders") // In production, your own brokers and a redisstore.
	defer broker.Stop()
	cfg := sarama.NewConfig()
	cfg.Producer.Return.Successes, cfg.Consumer.Offsets.Initial = true, sarama.OffsetOldest
	producer, _ := sarama.NewSyncProducer([]string{broker.Addr}, cfg)
	defer producer.Close()
	for _, order := range []string{`{"id":1}`, `{"id":1}`, `{"id":2}`} {
		_, _, _ = producer.SendMessage(&sarama.ProducerMessage{Topic: "orders", Value: sarama.StringEncoder(order)})
	}

	guard, _ := middleware.New(memstore.New(), middleware.Config{Scope: "billing"})
	handler, _ := kafka.NewHandler(guard, func(ctx context.Context, m *sarama.ConsumerMessage) error {
		fmt.Println("charging", string(m.Value))
		if middleware.AttemptFrom(ctx).ID == "2" {
			stop()
		}
		return nil
	}, kafka.Config{ID: kafka.JSONField("id")})
	group, _ := sarama.NewConsumerGroup([]string{broker.Addr}, "billing", cfg)
	defer group.Close()
	fmt.Println(kafka.Run(ctx, group, []string{"orders"}, handler))
	// Output:
	// charging {"id":1}
	// charging {"id":2}
	// <nil>
}

func ExampleHandler_Process() {
	guard, _ := middleware.New(memstore.New(), middleware.Config{Scope: "billing"})
	handler, _ := kafka.NewHandler(guard, func(_ context.Context, m *sarama.ConsumerMessage) error {
		fmt.Println("charging offset", m.Offset)
		return nil
	}, kafka.Config{})
	m := &sarama.ConsumerMessage{Topic: "orders", Offset: 7}
	for range 2 { // A rebalance delivers it again.
		if handler.Process(context.Background(), m) == nil {
			fmt.Println("mark it")
		}
	}
	// Output:
	// charging offset 7
	// mark it
	// mark it
}
