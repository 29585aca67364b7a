package recipes

import (
	"context"

	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/outbox"
)

// PublishOnce runs handle once for the id, and commits the messages that it returns with
// the mark. Call it from a framework's handler, and give the framework only the error.
// The guard is on sqlstore, and box is on the same database.
func PublishOnce(ctx context.Context, guard *middleware.Guard, box *outbox.Box, id string, handle func(context.Context) ([]outbox.Message, error)) error {
	_, err := guard.Do(ctx, id, func(ctx context.Context) error {
		output, err := handle(ctx)
		if err != nil {
			return err
		}
		tx, err := sqlstore.Tx(ctx)
		if err == nil {
			err = box.Add(ctx, tx, output...)
		}
		return middleware.Uncertain(err) // handle may have charged a card.
	})
	return err
}
