package main

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/adapters/nats"
	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/middleware"
)

func work(ctx context.Context) error {
	w, err := stage.OpenSQLWorker(*dbURL)
	if err != nil {
		return err
	}
	store, err := sqlstore.New(ctx, w.DB, sqlstore.Config{})
	if err != nil {
		return err
	}
	w.Monitor.WatchStore("sql", store)
	guard, err := middleware.New(store, middleware.Config{Scope: stage.Name(), Lease: 10 * time.Second, Observer: w.Monitor.Guard})
	if err != nil {
		return err
	}
	js, err := stage.JetStream(*natsAddr)
	if err != nil {
		return err
	}
	consumer, err := js.Consumer(ctx, stage.Name(), stage.Name())
	if err != nil {
		return err
	}

	insert, troubled := load(stage.Table("events"), w.Bind), eventID(*events/3)
	handler, err := nats.NewBatchHandler(ctx, consumer, guard, func(ctx context.Context, messages []jetstream.Msg) error {
		err := insert(ctx, messages)
		for _, m := range messages {
			if gjson.GetBytes(m.Data(), "id").Str == troubled {
				stage.AwaitKill(ctx, w.Ledger, troubled) // Inserted, and not yet committed.
			}
		}
		return err
	}, nats.Config{
		ID: nats.JSONField("id"), BatchSize: 500, BatchWait: 20 * time.Millisecond,
		MaxAttempts: 3, DeadLetter: nats.DeadLetterSubject(js, deadLetters()), Observer: w.Monitor.Adapter,
	})
	if err != nil {
		return err
	}
	return handler.Run(ctx)
}
