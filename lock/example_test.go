package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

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

func ExampleLocker_DoAll() {
	locks, _ := lock.New(memlock.New(), lock.Config{})
	from, to := "account:bob", "account:alice"
	err := locks.DoAll(context.Background(), []string{from, to}, func(ctx context.Context) error {
		fromToken, _ := lock.Fence(ctx, from)
		toToken, _ := lock.Fence(ctx, to)
		fmt.Println("transferring with tokens", fromToken, "and", toToken)
		return nil
	}, lock.WithWait(5*time.Second))
	fmt.Println(err)
	// Output:
	// transferring with tokens 2 and 1
	// <nil>
}

// Every instance campaigns for one lock, and its holder is the leader.
func ExampleIndefinite() {
	backend := memlock.New() // Between processes: redislock, etcdlock, zklock or sqllock.
	elected := make(chan string)

	campaign := func(ctx context.Context, instance string) {
		locks, _ := lock.New(backend, lock.Config{Holder: instance})
		for ctx.Err() == nil {
			err := locks.Do(ctx, "leader", func(ctx context.Context) error {
				elected <- instance
				<-ctx.Done() // Lead until a shutdown, or until the lock is lost.
				return context.Cause(ctx)
			}, lock.Indefinite())

			select { // After a lost lease or an outage, stand again.
			case <-ctx.Done():
			case <-time.After(time.Second):
				log.Println("not the leader:", err)
			}
		}
	}

	var instances sync.WaitGroup
	defer instances.Wait()
	ctxA, stopA := context.WithCancel(context.Background())
	instances.Go(func() { campaign(ctxA, "pod-a") })
	fmt.Println(<-elected, "leads")

	ctxB, stopB := context.WithCancel(context.Background())
	defer stopB()
	instances.Go(func() { campaign(ctxB, "pod-b") })
	stopA()
	fmt.Println(<-elected, "leads")
	// Output:
	// pod-a leads
	// pod-b leads
}
