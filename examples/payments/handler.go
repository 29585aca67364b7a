package main

import (
	"context"
	"encoding/json"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/middleware"
)

// This file is the part to copy. The others run the demonstration.

type payment struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

// provider is a card provider's client.
type provider interface {
	// Charge returns a receipt. A repeated key gets the first one, for some time.
	Charge(ctx context.Context, idempotencyKey string, cents int64) (string, error)
	// Find returns the receipt of an earlier charge, or "".
	Find(ctx context.Context, idempotencyKey string) (string, error)
}

// pay charges the card, and then books the payment together with its mark. insert
// takes an id, an amount and a receipt.
func pay(cards provider, insert string) func(context.Context, *sarama.ConsumerMessage) error {
	return func(ctx context.Context, m *sarama.ConsumerMessage) (err error) {
		var p payment
		if err := json.Unmarshal(m.Value, &p); err != nil {
			return middleware.Permanent(err)
		}

		// No transaction is open yet, so a slow provider blocks nothing.
		attempt := middleware.AttemptFrom(ctx)
		key, receipt := attempt.Key("charge"), ""
		if attempt.Interrupted {
			if receipt, err = cards.Find(ctx, key); err != nil {
				return err
			}
		}
		if receipt == "" {
			if receipt, err = cards.Charge(ctx, key, p.Cents); err != nil {
				return middleware.Uncertain(err) // The request may have arrived.
			}
		}

		tx, err := sqlstore.Tx(ctx)
		if err == nil {
			_, err = tx.ExecContext(ctx, insert, p.ID, p.Cents, receipt)
		}
		return middleware.Uncertain(err) // The charge stands. Nil stays nil.
	}
}
