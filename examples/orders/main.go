// Orders sends 10,000 orders, a third of them repeated, to three worker processes
// through Kafka and then through JetStream. It kills a worker in mid-handler, and
// counts the charges from a ledger that the handlers write.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/onceward/onceward/examples/stage"
)

const orders = 10_000

var (
	redisAddr = flag.String("redis", "", "host:port of Redis; default an embedded stand-in")
	kafkaAddr = flag.String("kafka", "", "host:port of a Kafka broker; default an embedded stand-in")
	natsAddr  = flag.String("nats", "", "host:port of a NATS server with JetStream; default an embedded one")
	guarded   = flag.Bool("guard", true, "set to false to see the double charges")
	broker    = flag.String("broker", "", "set for the workers")
)

func main() { stage.Main(coordinate, work) }

func orderID(n int) string { return "order-" + strconv.Itoa(n) }

func coordinate(ctx context.Context) error {
	stop, err := stage.Embed("redis", "kafka", "nats")
	defer stop()
	if err != nil {
		return err
	}
	var (
		report bytes.Buffer
		faults int
	)
	table := tabwriter.NewWriter(&report, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\tdeliveries\torders handled\tduplicates skipped\tannounced reruns\tunannounced reruns\tlost\t")
	for _, name := range []string{"Kafka", "JetStream"} {
		entries, err := runThrough(ctx, name)
		if err != nil {
			return err
		}
		deliveries, charges := stage.Count(entries, "delivery").Runs, stage.Count(entries, "charge")
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t\n", name,
			deliveries, charges.IDs, deliveries-charges.Runs, charges.Announced, charges.Unannounced, orders-charges.IDs)
		faults += charges.Unannounced + orders - charges.IDs
	}
	_ = table.Flush() // It writes to memory.
	fmt.Printf("\n%s\nAn announced rerun was told that the killed worker may have charged its order.\n", &report)
	if faults > 0 {
		return fmt.Errorf("%d orders were lost, or charged again without warning", faults)
	}
	return nil
}

// runThrough runs the orders through one broker until it has no backlog.
func runThrough(ctx context.Context, name string) (entries []stage.Entry, err error) {
	remove, err := stage.NewRun("orders")
	if err != nil {
		return nil, err
	}
	defer remove()
	queue, err := publish(ctx, name)
	if err != nil {
		return nil, err
	}
	defer queue.Delete()
	if err := flag.Set("broker", name); err != nil {
		return nil, err
	}
	shown := 0
	err = stage.RunWorkers(ctx, func(all []stage.Entry) (bool, error) {
		entries = all
		if handled := stage.Count(entries, "charge").IDs; handled/2000 > shown/2000 {
			shown = handled
			fmt.Printf("  %d orders handled\n", handled)
		}
		backlog, err := queue.Backlog(ctx)
		return backlog == 0, err
	})
	return entries, err
}

func publish(ctx context.Context, name string) (queue stage.Queue, err error) {
	if name == "Kafka" {
		queue, err = stage.NewTopic(*kafkaAddr, stage.Name())
	} else {
		queue, err = stage.NewStream(ctx, *natsAddr, stage.Name())
	}
	if err != nil {
		return nil, err
	}
	var payloads [][]byte
	for n := range orders {
		copies := [...]int{2, 1, 1, 3, 1, 1}[n%6]
		payloads = append(payloads, slices.Repeat([][]byte{fmt.Appendf(nil, `{"id":%q}`, orderID(n))}, copies)...)
	}
	fmt.Printf("\n%s: %d orders in %d messages, for three worker processes\n", name, orders, len(payloads))
	if err := queue.Publish(ctx, payloads); err != nil {
		queue.Delete()
		return nil, err
	}
	return queue, nil
}
