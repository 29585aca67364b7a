// Orders sends 10,000 orders, a third of them repeated, to three worker processes
// through Kafka and then through JetStream. It kills a worker in mid-handler, and
// counts the charges from a ledger that the handlers write.
//
// With -poison, one order instead crashes every worker that takes it. The workers
// are restarted, and that order alone must end as a dead letter.
//
// With -client, it uses Kafka alone, on that client. With -store nats, NATS is its only server.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/examples/stage"
)

// troubledOrder is the one during which a worker is killed, or the poison. It is
// published only once.
func troubledOrder() string { return orderID(*orders/12*6 + 2) }

var (
	orders    = flag.Int("orders", 10_000, "how many orders to send through each broker; 12 to 1,000,000")
	redisAddr = flag.String("redis", "", "host:port of Redis; default an embedded stand-in")
	kafkaAddr = flag.String("kafka", "", "host:port of a Kafka broker; default an embedded stand-in")
	natsAddr  = flag.String("nats", "", "host:port of a NATS server with JetStream; default an embedded one")
	guarded   = flag.Bool("guard", true, "set to false to see the double charges")
	poison    = flag.Bool("poison", false, "make one order crash every worker that takes it, until it is dead-lettered")
	client    = flag.String("client", "", "use Kafka alone, on sarama, franz-go or kafka-go")
	storeKind = flag.String("store", "redis", "redis, or nats to need no other server")
	broker    = flag.String("broker", "", "set for the workers")
)

func main() { stage.Main(coordinate, work) }

func orderID(n int) string { return "order-" + strconv.Itoa(n) }

func coordinate(ctx context.Context) error {
	if *poison && !*guarded {
		return errors.New("-poison needs the guard: without it, the order would crash the workers for ever")
	}
	servers, brokers, err := choose()
	if err != nil {
		return err
	}
	stop, err := stage.Embed(servers...)
	defer stop()
	if err != nil {
		return err
	}
	var results []result
	for _, name := range brokers {
		r, err := runThrough(ctx, name)
		if err != nil {
			return err
		}
		results = append(results, r)
	}
	printTable(results)
	return check(results)
}

// choose returns the servers that the flags need, and the brokers to go through.
func choose() (servers, brokers []string, _ error) {
	switch {
	case *orders < 12 || *orders > 1_000_000:
		return nil, nil, fmt.Errorf("-orders is %d: give 12 to 1,000,000", *orders)
	case *storeKind != "redis" && *storeKind != "nats":
		return nil, nil, fmt.Errorf("-store is %q: give redis or nats", *storeKind)
	case slices.Contains([]string{"sarama", "franz-go", "kafka-go"}, *client):
		return []string{*storeKind, "kafka"}, []string{"Kafka"}, nil
	case *client != "":
		return nil, nil, fmt.Errorf("-client is %q: give sarama, franz-go or kafka-go", *client)
	case *storeKind == "nats":
		return []string{"nats"}, []string{"JetStream"}, nil
	}
	return []string{"redis", "kafka", "nats"}, []string{"Kafka", "JetStream"}, nil
}

// runThrough runs the orders through one broker until it has no backlog.
func runThrough(ctx context.Context, name string) (result, error) {
	remove, err := stage.NewRun("orders")
	if err != nil {
		return result{}, err
	}
	defer remove()
	if err := flag.Set("broker", name); err != nil {
		return result{}, err
	}
	queue, err := newQueue(ctx, stage.Name())
	if err != nil {
		return result{}, err
	}
	defer queue.Delete()
	deadLetters, err := newQueue(ctx, deadLetterName(stage.Name()))
	if err != nil {
		return result{}, err
	}
	defer deadLetters.Delete()

	if err := publish(ctx, queue); err != nil {
		return result{}, err
	}
	entries, err := consumeAll(ctx, queue)
	if err != nil {
		return result{}, err
	}
	letters, err := deadLetters.Payloads(ctx)
	if err != nil {
		return result{}, err
	}
	var deadIDs []string
	for _, letter := range letters {
		id := gjson.GetBytes(letter, "id").Str
		fmt.Println("  dead-lettered", id)
		deadIDs = append(deadIDs, id)
	}
	return newResult(name, entries, deadIDs), nil
}

func newQueue(ctx context.Context, name string) (stage.Queue, error) {
	if *broker == "Kafka" {
		return stage.NewTopic(*kafkaAddr, name)
	}
	return stage.NewStream(ctx, *natsAddr, name)
}

func publish(ctx context.Context, queue stage.Queue) error {
	var payloads [][]byte
	for n := range *orders {
		copies := [...]int{2, 1, 1, 3, 1, 1}[n%6]
		payloads = append(payloads, slices.Repeat([][]byte{fmt.Appendf(nil, `{"id":%q}`, orderID(n))}, copies)...)
	}
	fmt.Printf("\n%s: %d orders in %d messages, for three worker processes\n", *broker, *orders, len(payloads))
	return queue.Publish(ctx, payloads)
}

// consumeAll runs the workers until the queue has no backlog, and returns their ledger.
func consumeAll(ctx context.Context, queue stage.Queue) (entries []stage.Entry, err error) {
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
