package main

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/adapters/nats"
	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/redislock"
	"github.com/onceward/onceward/middleware"
)

func work(ctx context.Context) error {
	w, err := stage.OpenSQLWorker(*dbURL)
	if err != nil {
		return err
	}
	store, err := sqlstore.New(ctx, w.DB, sqlstore.Config{})
	if err != nil {
		return err
	}
	w.Monitor.WatchStore("sql", store)
	guard, err := middleware.New(store, middleware.Config{Scope: stage.Name(), Observer: w.Monitor.Guard})
	if err != nil {
		return err
	}
	backend, err := redislock.New(redis.NewClient(&redis.Options{Addr: *redisAddr}), redislock.Config{})
	if err != nil {
		return err
	}
	locks, err := lock.New(backend, lock.Config{Observer: w.Monitor.Locker("inventory")})
	if err != nil {
		return err
	}
	w.Monitor.WatchLocker("inventory", locks)
	js, err := stage.JetStream(*natsAddr)
	if err != nil {
		return err
	}
	consumer, err := js.Consumer(ctx, stage.Name(), stage.Name())
	if err != nil {
		return err
	}
	stock := stage.Table("stock")
	return nats.Run(ctx, consumer, guard, shop{
		locks: locks,
		fence: w.Bind("UPDATE " + stock + " SET fence = ? WHERE sku = ? AND fence < ?"),
		read:  w.Bind("SELECT units FROM " + stock + " WHERE sku = ?"),
		write: w.Bind("UPDATE " + stock + " SET units = ? WHERE sku = ?"),
		sale:  w.Bind("INSERT INTO " + stage.Table("sales") + " VALUES (?)"),
	}.take, nats.Config{ID: nats.JSONField("id"), Concurrency: 4, Observer: w.Monitor.Adapter})
}
