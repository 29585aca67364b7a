package bench

import (
	"context"
	"testing"
	"time"

	"github.com/IBM/sarama"
	segmentio "github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/adapters/franz"
	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/adapters/kafkago"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/test/testserver"
)

// BenchmarkKafkaClients runs the three Kafka adapters end to end, each client at its defaults.
func BenchmarkKafkaClients(b *testing.B) {
	const concurrency = 64
	brokers, redisAddr := []string{testserver.Kafka(b).Addr}, testserver.Redis(b).Addr
	topics := []string{kafkaBacklog(b, brokers[0], 300_000).topic}
	admin, guard := testserver.RedisClient(b, redisAddr), newGuard(b, redisAddr, middleware.Config{})
	consumers := []func(ctx context.Context, work func() error) error{
		func(ctx context.Context, work func() error) error {
			h, err := kafka.NewHandler(guard, func(context.Context, *sarama.ConsumerMessage) error { return work() }, kafka.Config{Concurrency: concurrency})
			require.NoError(b, err)
			return kafka.Consume(ctx, kafka.Group{Brokers: brokers, Name: newID(), Topics: topics}, h)
		},
		func(ctx context.Context, work func() error) error {
			h, err := franz.NewHandler(guard, func(context.Context, *kgo.Record) error { return work() }, franz.Config{Concurrency: concurrency})
			require.NoError(b, err)
			return h.Run(ctx, kgo.SeedBrokers(brokers...), kgo.ConsumerGroup(newID()), kgo.ConsumeTopics(topics...))
		},
		func(ctx context.Context, work func() error) error {
			h, err := kafkago.NewHandler(guard, func(context.Context, segmentio.Message) error { return work() }, kafkago.Config{Concurrency: concurrency})
			require.NoError(b, err)
			return h.Run(ctx, segmentio.ConsumerGroupConfig{ID: newID(), Brokers: brokers, Topics: topics})
		},
	}
	for _, handler := range []time.Duration{0, 5 * time.Millisecond} {
		b.Run(handler.String(), func(b *testing.B) {
			ratios(b, "a second", []string{"sarama", "franz-go", "kafka-go"}, func(i int) float64 {
				return rate(b, admin, func(ctx context.Context, tick func()) {
					assert.NoError(b, consumers[i](ctx, func() error { time.Sleep(handler); tick(); return nil }))
				})
			})
		})
	}
}
