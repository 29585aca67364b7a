package nats_test

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/adapters/nats"
	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/middleware"
)

func ExampleRun() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	conn, err := natsgo.Connect(natsgo.DefaultURL)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer conn.Close()
	js, _ := jetstream.New(conn)
	consumer, _ := js.CreateOrUpdateConsumer(ctx, "orders", jetstream.ConsumerConfig{Durable: "billing"})

	guard, _ := middleware.New(memstore.New(), middleware.Config{Scope: "billing"}) // In production, a redisstore.
	fmt.Println(nats.Run(ctx, consumer, guard, func(_ context.Context, m jetstream.Msg) error {
		fmt.Println("charging", string(m.Data()))
		return nil
	}, nats.Config{ID: nats.JSONField("id")}))
}
