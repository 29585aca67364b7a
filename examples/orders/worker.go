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

	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/adapters/nats"
	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/internal/identity"
	"github.com/onceward/onceward/middleware"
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
	guard, err := newGuard(redis.NewClient(&redis.Options{Addr: *redisAddr}), stage.Name(), mon)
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
		if id == troubledOrder && *poison {
			os.Exit(stage.CrashExitCode)
		}
		if err := ledger.Write(ctx, "charge", id); err != nil {
			return err
		}
		if id == troubledOrder {
			stage.AwaitKill(ctx, ledger, id) // Charged and not yet marked: the worst moment.
		}
		return nil
	}

	if *broker == "Kafka" {
		producer, err := sarama.NewSyncProducer([]string{*kafkaAddr}, stage.KafkaConfig())
		if err != nil {
			return err
		}
		return consumeKafka(ctx, guard, stage.KafkaGroup(*kafkaAddr), producer, func(m *sarama.ConsumerMessage) (string, error) {
			return delivered(kafka.JSONField("id")(m))
		}, charge)
	}
	js, err := stage.JetStream(*natsAddr)
	if err != nil {
		return err
	}
	return consumeJetStream(ctx, guard, js, stage.Name(), stage.Name(), func(m jetstream.Msg) (string, error) {
		return delivered(nats.JSONField("id")(m))
	}, charge)
}
