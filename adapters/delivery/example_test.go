package delivery_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/delivery"
	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/middleware"
)

// task is the message of a made-up queue.
type task struct{ receipt, order string }

func Example() {
	queue := []task{{"r1", "order-1"}, {"r2", "order-1"}, {"r3", "order-2"}}
	guard, err := middleware.New(memstore.New(), middleware.Config{Scope: "payments"})
	if err != nil {
		log.Fatal(err)
	}
	charge := func(_ context.Context, t task) error {
		if t.order == "order-2" {
			return middleware.Permanent(errors.New("the card was declined"))
		}
		fmt.Println("charged", t.order)
		return nil
	}
	handler, err := delivery.NewHandler(guard, charge, delivery.Config[task]{
		Position: func(t task) string { return t.receipt },
		ID:       func(t task) (string, error) { return t.order, nil },
		DeadLetter: func(_ context.Context, t task, f adapters.Failure) error {
			fmt.Printf("dead letter %s: %v\n", t.order, f.Err)
			return nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	var running sync.WaitGroup
	for _, t := range queue {
		running.Go(func() {
			if handler.Process(context.Background(), t) == nil {
				fmt.Println("acknowledged", t.receipt)
			}
		})
	}
	running.Wait()

	// Unordered output:
	// charged order-1
	// dead letter order-2: the card was declined
	// acknowledged r1
	// acknowledged r2
	// acknowledged r3
}
