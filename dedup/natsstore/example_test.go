package natsstore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/dedup/natsstore"
	"github.com/onceward/onceward/middleware"
)

func ExampleNew() {
	ctx := context.Background()
	conn, err := nats.Connect("nats://nats.example.com", nats.MaxReconnects(-1))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	js, _ := jetstream.New(conn)

	store, err := natsstore.New(ctx, js, natsstore.Config{})
	if err != nil {
		log.Fatal(err)
	}
	guard, _ := middleware.New(store, middleware.Config{Scope: "payments"})
	fmt.Println(guard.Do(ctx, "payment-1", func(context.Context) error { return nil }))
}
