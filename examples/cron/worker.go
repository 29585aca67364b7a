package main

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/schedule"
)

type store interface {
	dedup.Store
	dedup.Marks
}

func openStore(ctx context.Context) (store, error) {
	if *dbURL == "" {
		return redisstore.New(redis.NewClient(&redis.Options{Addr: *redisAddr}), redisstore.Config{})
	}
	db, _, err := stage.Database(*dbURL)
	if err == nil {
		err = sqlstore.Migrate(ctx, db)
	}
	if err != nil {
		return nil, err
	}
	return sqlstore.New(ctx, db, sqlstore.Config{})
}

func work(ctx context.Context) error {
	mon, err := stage.Monitor()
	if err != nil {
		return err
	}
	ledger, err := stage.OpenLedger(stage.Dir())
	if err != nil {
		return err
	}
	store, err := openStore(ctx)
	if err != nil {
		return err
	}
	mon.WatchStore("store", store)
	guard, err := middleware.New(store, middleware.Config{Scope: stage.Name(), Lease: 3 * time.Second, Observer: mon.Guard})
	if err != nil {
		return err
	}
	jobs, err := schedule.New(guard, schedule.Config{Observer: mon.Jobs})
	if err != nil {
		return err
	}
	settle := func(ctx context.Context, tick schedule.Tick) error {
		time.Sleep(200 * time.Millisecond)
		err := ledger.Write(ctx, tick.Time.Format(time.TimeOnly), tick.Shard)
		if tick.Shard == "merchant-6" {
			stage.AwaitKill(ctx, ledger, tick.Shard)
		}
		return err
	}
	report := func(ctx context.Context, tick schedule.Tick) error {
		return ledger.Write(ctx, tick.Time.Format(time.TimeOnly), "report")
	}
	var keys []string
	for n := range merchants {
		keys = append(keys, fmt.Sprint("merchant-", n+1))
	}
	if err := jobs.Add(settlement(schedule.Every(2*time.Second), keys, settle, report)); err != nil {
		return err
	}
	return jobs.Run(ctx)
}
