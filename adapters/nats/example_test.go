package nats_test

import (
	"context"
	"fmt"
	"os"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/adapters/nats"
	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/internal/embedded"
	"github.com/onceward/onceward/middleware"
)

func ExampleRun() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	server, _ := embedded.NATS(dir, 0) // In production, your own server and a redisstore.
	defer server.Stop()
	conn, _ := natsgo.Connect(server.Addr)
	defer conn.Close()
	js, _ := jetstream.New(conn)
	stream, _ := js.CreateStream(ctx, jetstream.StreamConfig{Name: "orders"})
	for _, order := range []string{`{"id":1}`, `{"id":1}`, `{"id":2}`} {
		_, _ = js.Publish(ctx, "orders", []byte(order))
	}

	guard, _ := middleware.New(memstore.New(), middleware.Config{Scope: "billing"})
	consumer, _ := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "billing"})
	err := nats.Run(ctx, consumer, guard, func(ctx context.Context, m jetstream.Msg) error {
		fmt.Println("charging", string(m.Data()))
		if middleware.AttemptFrom(ctx).ID == "2" {
			stop()
		}
		return nil
	}, nats.Config{ID: nats.JSONField("id")})
	fmt.Println(err)
	// Output:
	// charging {"id":1}
	// charging {"id":2}
	// <nil>
}
