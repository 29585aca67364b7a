package monitor_test

import (
	"context"
	"regexp"
	"strconv"
	"testing"

	"github.com/IBM/sarama"
	"github.com/nats-io/nats.go/jetstream"
	segmentio "github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/adapters/franz"
	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/adapters/kafkago"
	"github.com/onceward/onceward/adapters/nats"
	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/monitor"
	"github.com/onceward/onceward/test/testserver"
)

// These tests show that real outages keep raising the counters that deploy/alerts_test.yml
// gives to the rules.

func value(t *testing.T, scrape func() string, series string) int {
	match := regexp.MustCompile(`\nonceward_` + regexp.QuoteMeta(series) + ` (\d+)\n`).FindStringSubmatch(scrape())
	require.NotNil(t, match, series)
	n, _ := strconv.Atoi(match[1])
	return n
}

func succeeds[M any](context.Context, M) error { return nil }

func TestEveryConsumerCountsErrorsWhileItsBrokerIsDown(t *testing.T) {
	t.Parallel()
	broker, natsServer := testserver.Kafka(t), testserver.NATS(t)
	brokers, topics := []string{broker.Addr}, []string{"orders"}
	orders, err := stage.NewTopic(broker.Addr, "orders")
	require.NoError(t, err)
	defer orders.Delete()
	require.NoError(t, orders.Publish(t.Context(), [][]byte{nil}))
	js, err := stage.JetStream(natsServer.Addr)
	require.NoError(t, err)
	t.Cleanup(js.Conn().Close)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "orders"})
	require.NoError(t, err)
	consumer, err := js.CreateConsumer(t.Context(), "orders", jetstream.ConsumerConfig{Durable: "c"})
	require.NoError(t, err)
	_, err = js.Publish(t.Context(), "orders", nil)
	require.NoError(t, err)

	m, scrape := open(t, monitor.Config{})
	guard := func(scope string) *middleware.Guard {
		return testkit.Guard(t, memstore.New(), middleware.Config{Scope: scope, Observer: m.Guard})
	}
	onSarama, err := kafka.NewHandler(guard("sarama"), succeeds[*sarama.ConsumerMessage], kafka.Config{Observer: m.Adapter})
	require.NoError(t, err)
	onFranz, err := franz.NewHandler(guard("franz"), succeeds[*kgo.Record], franz.Config{Observer: m.Adapter})
	require.NoError(t, err)
	onKafkaGo, err := kafkago.NewHandler(guard("kafkago"), succeeds[segmentio.Message], kafkago.Config{Observer: m.Adapter})
	require.NoError(t, err)
	onNATS, err := nats.NewHandler(t.Context(), consumer, guard("nats"), succeeds[jetstream.Msg], nats.Config{Observer: m.Adapter})
	require.NoError(t, err)
	consumers := map[string]func(context.Context) error{
		"sarama": func(ctx context.Context) error {
			return kafka.Consume(ctx, kafka.Group{Brokers: brokers, Name: "a", Topics: topics}, onSarama)
		},
		"franz": func(ctx context.Context) error {
			return onFranz.Run(ctx, kgo.SeedBrokers(brokers...), kgo.ConsumerGroup("b"), kgo.ConsumeTopics(topics...))
		},
		"kafkago": func(ctx context.Context) error {
			return onKafkaGo.Run(ctx, segmentio.ConsumerGroupConfig{Brokers: brokers, ID: "c", Topics: topics})
		},
		"nats": onNATS.Run,
	}
	before := map[string]int{}
	errorsOf := func(scope string) int { return value(t, scrape, `broker_errors_total{scope="`+scope+`"}`) }
	for scope, run := range consumers {
		assert.Zero(t, errorsOf(scope))
		done := testkit.Go(func() error { return run(t.Context()) })
		t.Cleanup(func() { assert.NoError(t, testkit.Recv(t, done), scope) })
	}
	for scope := range consumers {
		testkit.Until(t, scope+" consumes", func() bool { return value(t, scrape, `messages_total{outcome="handled",scope="`+scope+`"}`) == 1 })
		before[scope] = errorsOf(scope)
	}

	broker.Kill()
	natsServer.Stop()
	for scope := range consumers {
		testkit.Until(t, scope+" has counted two errors", func() bool { return errorsOf(scope) >= before[scope]+2 })
	}
}

func TestAFullRedisAnswersItsProbeAndCountsErrors(t *testing.T) {
	t.Parallel()
	client := testserver.RedisClient(t, testserver.Redis(t, "--maxmemory", "1").Addr)
	store, err := redisstore.New(client, redisstore.Config{})
	require.NoError(t, err)
	m, scrape := open(t, monitor.Config{})
	m.WatchStore("redis", store)
	h, err := kafka.NewHandler(testkit.Guard(t, store, middleware.Config{Observer: m.Guard}), succeeds[*sarama.ConsumerMessage], kafka.Config{Observer: m.Adapter})
	require.NoError(t, err)
	done := testkit.Go(func() error { return h.Process(t.Context(), &sarama.ConsumerMessage{Topic: "orders"}) })

	testkit.Until(t, "five claims have failed", func() bool { return value(t, scrape, `store_errors_total{op="claim",scope="test"}`) >= 5 })
	assert.Equal(t, 1, value(t, scrape, `up{name="redis"}`))
	require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "0").Err())
	assert.NoError(t, testkit.Recv(t, done))
}
