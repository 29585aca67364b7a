package lock_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/memlock"
)

func ExampleLocker_Do() {
	locks, _ := lock.New(memlock.New(), lock.Config{})
	err := locks.Do(context.Background(), "inventory:sku-1", func(ctx context.Context) error {
		token, _ := lock.Fence(ctx, "inventory:sku-1")
		fmt.Println("holding token", token)
		return nil
	})
	fmt.Println(err)
	// Output:
	// holding token 1
	// <nil>
}

func ExampleLocker_TryDo() {
	ctx := context.Background()
	locks, _ := lock.New(memlock.New(), lock.Config{Holder: "pod-a"})
	lease, _ := locks.Acquire(ctx, "report")
	defer lease.Release(ctx) //nolint:errcheck // It runs out by itself.

	err := locks.TryDo(ctx, "report", func(context.Context) error { return nil })
	holding, _, _ := locks.Holder(ctx, "report")
	fmt.Println(errors.Is(err, lock.ErrBusy), holding.Holder)
	// Output: true pod-a
}
