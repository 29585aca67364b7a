package schedule_test

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/internal/embedded"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/schedule"
)

func ExampleOnce() {
	guard, _ := middleware.New(memstore.New(), middleware.Config{Scope: "jobs"})
	tick := time.Date(2026, 3, 1, 3, 0, 0, 0, time.UTC)
	for range 2 { // Two pods fire.
		fmt.Println(schedule.Once(context.Background(), guard, "settle", tick, func(context.Context) error { return nil }))
	}
	// Output:
	// handled <nil>
	// duplicate <nil>
}

// Each instance polls a key, so that an operator can change the schedule for all.
func ExampleScheduler_Reschedule() {
	ctx, stop := context.WithCancel(context.Background())
	server, _ := embedded.Redis() // In production, your own.
	defer server.Stop()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer rdb.Close()
	store, _ := redisstore.New(rdb, redisstore.Config{})
	guard, _ := middleware.New(store, middleware.Config{Scope: "jobs"})

	jobs, _ := schedule.New(guard, schedule.Config{})
	line := "@yearly"
	_ = jobs.Add(schedule.Job{Name: "report", Schedule: schedule.Cron(line), Run: func(_ context.Context, tick schedule.Tick) error {
		fmt.Println("running", tick.Job)
		stop()
		return nil
	}})
	go func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if stored, err := rdb.Get(ctx, "schedules:report").Result(); err == nil && stored != line {
				line = stored
				if err := jobs.Reschedule("report", schedule.Cron(line)); err != nil {
					slog.Error("the old schedule stays", "error", err)
				}
			}
		}
	}()
	rdb.Set(ctx, "schedules:report", "* * * * * *", 0)
	_ = jobs.Run(ctx)
	// Output: running report
}
