package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/IBM/sarama"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	segmentio "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/adapters/franz"
	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/adapters/kafkago"
	"github.com/onceward/onceward/adapters/nats"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/dedup/natsstore"
	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/internal/identity"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/monitor"
)

// work is one worker process. It writes each delivery and charge to the ledger.
func work(ctx context.Context) error {
	mon, err := stage.Monitor()
	if err != nil {
		return err
	}
	ledger, err := stage.OpenLedger(stage.Dir())
	if err != nil {
		return err
	}
	store, err := openStore(ctx, mon)
	if err != nil {
		return err
	}
	guard, err := newGuard(store, stage.Name(), mon)
	if !*guarded {
		guard, err = middleware.New(memstore.New(), middleware.Config{Scope: "none"})
	}
	if err != nil {
		return err
	}
	delivered := func(id string, err error) (string, error) {
		if !*guarded {
			// With an id of its own, no delivery passes for a copy.
			return identity.Owner(), ledger.Write(ctx, "delivery", id)
		}
		return id, errors.Join(err, ledger.Write(ctx, "delivery", id))
	}
	charge := func(ctx context.Context, order []byte) error {
		id := gjson.GetBytes(order, "id").Str
		time.Sleep(2 * time.Millisecond)
		if id == troubledOrder() && *poison {
			os.Exit(stage.CrashExitCode)
		}
		if err := ledger.Write(ctx, "charge", id); err != nil {
			return err
		}
		if id == troubledOrder() {
			stage.AwaitKill(ctx, ledger, id) // Charged and not yet marked: the worst moment.
		}
		return nil
	}

	if *broker == "Kafka" {
		return workOnKafka(ctx, guard, delivered, charge)
	}
	js, err := stage.JetStream(*natsAddr)
	if err != nil {
		return err
	}
	return consumeJetStream(ctx, guard, js, stage.Name(), stage.Name(), func(m jetstream.Msg) (string, error) {
		return delivered(nats.JSONField("id")(m))
	}, charge)
}

func openStore(ctx context.Context, mon *monitor.Monitor) (dedup.Store, error) {
	if *storeKind == "redis" {
		store, err := redisstore.New(redis.NewClient(&redis.Options{Addr: *redisAddr}), redisstore.Config{})
		if err == nil {
			mon.WatchStore("redis", store)
		}
		return store, err
	}
	js, err := stage.JetStream(*natsAddr)
	if err != nil {
		return nil, err
	}
	store, err := natsstore.New(ctx, js, natsstore.Config{})
	if err == nil {
		mon.WatchStore("nats", store)
	}
	return store, err
}

// workOnKafka gives each client the short session of stage.KafkaConfig.
func workOnKafka(ctx context.Context, guard *middleware.Guard, delivered func(string, error) (string, error), charge chargeFunc) error {
	name, timing := stage.Name(), stage.KafkaConfig().Consumer.Group
	switch *client {
	case "franz-go":
		producer, err := kgo.NewClient(kgo.SeedBrokers(*kafkaAddr))
		if err != nil {
			return err
		}
		opts := []kgo.Opt{
			kgo.SeedBrokers(*kafkaAddr), kgo.ConsumerGroup(name), kgo.ConsumeTopics(name),
			kgo.SessionTimeout(timing.Session.Timeout), kgo.HeartbeatInterval(timing.Heartbeat.Interval),
		}
		return consumeFranz(ctx, guard, opts, producer, name, func(r *kgo.Record) (string, error) {
			return delivered(franz.JSONField("id")(r))
		}, charge)
	case "kafka-go":
		group := segmentio.ConsumerGroupConfig{
			ID: name, Brokers: []string{*kafkaAddr}, Topics: []string{name},
			SessionTimeout: timing.Session.Timeout, HeartbeatInterval: timing.Heartbeat.Interval,
		}
		return consumeKafkaGo(ctx, guard, group, &segmentio.Writer{Addr: segmentio.TCP(*kafkaAddr)}, func(m segmentio.Message) (string, error) {
			return delivered(kafkago.JSONField("id")(m))
		}, charge)
	}
	producer, err := sarama.NewSyncProducer([]string{*kafkaAddr}, stage.KafkaConfig())
	if err != nil {
		return err
	}
	return consumeKafka(ctx, guard, stage.KafkaGroup(*kafkaAddr), producer, func(m *sarama.ConsumerMessage) (string, error) {
		return delivered(kafka.JSONField("id")(m))
	}, charge)
}
