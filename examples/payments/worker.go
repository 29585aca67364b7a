package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/middleware"
)

// ledgerProvider stands in for a card provider. Each charge is a directory.
type ledgerProvider struct{ ledger *stage.Ledger }

func charged(key string) string { return filepath.Join(stage.Dir(), "charge-"+text.ID(key)) }

func (p ledgerProvider) Charge(ctx context.Context, key string, _ int64) (string, error) {
	stage.First(charged(key))
	err := p.ledger.Write(ctx, "charge", key)
	if troubled := (middleware.Attempt{Scope: stage.Name(), ID: paymentID(payments / 2)}); key == troubled.Key("charge") {
		stage.AwaitKill(ctx, p.ledger, key) // Charged, and not yet booked.
	}
	return "receipt-" + key, err
}

func (p ledgerProvider) Find(ctx context.Context, key string) (string, error) {
	if _, err := os.Stat(charged(key)); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return "receipt-" + key, p.ledger.Write(ctx, "found", key)
}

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
	guard, err := middleware.New(store, middleware.Config{Scope: stage.Name(), Lease: 5 * time.Second, Observer: w.Monitor.Guard})
	if err != nil {
		return err
	}
	handler, err := kafka.NewHandler(guard, pay(ledgerProvider{w.Ledger}, w.Bind("INSERT INTO "+stage.Table("payments")+" VALUES (?, ?, ?)")),
		kafka.Config{ID: kafka.JSONField("id"), Fingerprint: kafka.Payload, Observer: w.Monitor.Adapter})
	if err != nil {
		return err
	}
	return kafka.Consume(ctx, stage.KafkaGroup(*kafkaAddr), handler)
}
