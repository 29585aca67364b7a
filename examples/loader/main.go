// Loader sends 100,000 events through JetStream, every tenth of them twice, to three
// worker processes that insert them into SQL 500 at a time. The database refuses one
// event, and one worker is killed in the middle of a batch. Each other event must end
// as exactly one row.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"

	"github.com/onceward/onceward/examples/stage"
)

var (
	events   = flag.Int("events", 100_000, "how many different events to send")
	dbURL    = flag.String("db", "", "a postgres://, mysql:// or sqlite: URL; default a temporary SQLite file")
	natsAddr = flag.String("nats", "", "host:port of a NATS server with JetStream; default an embedded one")
)

func eventID(n int) string { return fmt.Sprint("event-", n) }

func deadLetters() string { return stage.Name() + "-dead" }

func main() { stage.Main(coordinate, work) }

func coordinate(ctx context.Context) error {
	if *events < 100 || *events > 1_000_000 {
		return errors.New("give -events from 100 to 1000000")
	}
	stop, err := stage.SetUp("loader", "nats")
	defer stop()
	if err != nil {
		return err
	}
	db, drop, err := stage.NewTable(ctx, *dbURL, "events", "id VARCHAR(40), quantity BIGINT CHECK (quantity > 0)") // It has no unique key to help.
	if err != nil {
		return err
	}
	defer drop()
	stream, err := stage.NewStream(ctx, *natsAddr, stage.Name())
	if err != nil {
		return err
	}
	defer stream.Delete()
	dead, err := stage.NewStream(ctx, *natsAddr, deadLetters())
	if err != nil {
		return err
	}
	defer dead.Delete()

	payloads := makePayloads()
	fmt.Printf("%d events in %d messages, for three worker processes\n", *events, len(payloads))
	if _, err := stage.Drain(ctx, stream, payloads); err != nil {
		return err
	}
	var rows, ids int
	if err := db.QueryRowContext(ctx, "SELECT count(*), count(DISTINCT id) FROM "+stage.Table("events")).Scan(&rows, &ids); err != nil {
		return err
	}
	letters, err := dead.Payloads(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("events loaded: %d\nloaded twice: %d\ndead letters: %d %s\n", ids, rows-ids, len(letters), letters)
	if rows != *events-1 || ids != rows || len(letters) != 1 {
		return errors.New("an event was lost, loaded twice or wrongly given up")
	}
	return nil
}

// makePayloads repeats some events at once, and others much later.
func makePayloads() (payloads [][]byte) {
	poison := *events*2/3 | 1 // It is odd, and so never repeated.
	payload := func(n int) []byte {
		quantity := 1
		if n == poison {
			quantity = -1
		}
		return fmt.Appendf(nil, `{"id":%q,"quantity":%d}`, eventID(n), quantity)
	}
	for n := range *events {
		payloads = append(payloads, payload(n))
		if n%20 == 0 {
			payloads = append(payloads, payload(n), payload(n/2))
		}
	}
	return payloads
}
