// Payments sends 1,000 payments twice through Kafka to three worker processes,
// which charge a provider and book each payment with the transactional inbox. It
// kills a worker between the two.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"

	"github.com/onceward/onceward/examples/stage"
)

const payments = 1000

var (
	dbURL     = flag.String("db", "", "a postgres://, mysql:// or sqlite: URL; default a temporary SQLite file")
	kafkaAddr = flag.String("kafka", "", "host:port of a Kafka broker; default an embedded stand-in")
)

func main() { stage.Main(coordinate, work) }

func paymentID(n int) string { return "payment-" + strconv.Itoa(n) }

func coordinate(ctx context.Context) error {
	stop, err := stage.SetUp("payments", "kafka")
	defer stop()
	if err != nil {
		return err
	}
	db, drop, err := stage.NewTable(ctx, *dbURL, "payments", "id VARCHAR(40), cents BIGINT, receipt VARCHAR(60)") // It has no unique key to help.
	if err != nil {
		return err
	}
	defer drop()
	topic, err := stage.NewTopic(*kafkaAddr, stage.Name())
	if err != nil {
		return err
	}
	defer topic.Delete()

	var payloads [][]byte
	for n := range 2 * payments {
		payloads = append(payloads, fmt.Appendf(nil, `{"id":%q,"cents":1999}`, paymentID(n/2)))
	}
	fmt.Printf("%d payments in %d messages, for three worker processes\n", payments, len(payloads))
	entries, err := stage.Drain(ctx, topic, payloads)
	if err != nil {
		return err
	}
	var rows, ids int
	if err := db.QueryRowContext(ctx, "SELECT count(*), count(DISTINCT id) FROM "+stage.Table("payments")).Scan(&rows, &ids); err != nil {
		return err
	}
	charges := stage.Count(entries, "charge")
	fmt.Printf("cards charged: %d\ncharges found again after the kill: %d\npayments booked: %d\nbooked twice: %d\n",
		charges.IDs, stage.Count(entries, "found").IDs, ids, rows-ids)
	if rows != payments || ids != payments {
		return errors.New("a payment was lost or booked twice")
	}
	return nil
}
