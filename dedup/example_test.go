package dedup_test

import (
	"context"
	"fmt"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/lock/memlock"
	"github.com/onceward/onceward/middleware"
)

func ExampleWithLock() {
	// In production: zklock or etcdlock for the lock, redisstore or sqlstore for the marks.
	store := dedup.WithLock(memlock.New(), memstore.New())
	guard, _ := middleware.New(store, middleware.Config{Scope: "payments"})
	for range 2 {
		fmt.Println(guard.Do(context.Background(), "order-17", func(context.Context) error { return nil }))
	}
	// Output:
	// handled <nil>
	// duplicate <nil>
}
