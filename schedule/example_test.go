package schedule_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/onceward/onceward/dedup/memstore"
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

// Each instance polls a setting, so that an operator can change the schedule for all.
func ExampleScheduler_Reschedule() {
	ctx, stop := context.WithCancel(context.Background())
	var settings sync.Map // In production, a key in Redis or a row in your database.
	guard, _ := middleware.New(memstore.New(), middleware.Config{Scope: "jobs"})

	jobs, _ := schedule.New(guard, schedule.Config{})
	line := "@yearly"
	_ = jobs.Add(schedule.Job{Name: "report", Schedule: schedule.Cron(line), Run: func(_ context.Context, tick schedule.Tick) error {
		fmt.Println("running", tick.Job)
		stop()
		return nil
	}})
	go func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if stored, ok := settings.Load("report"); ok && stored != line {
				line = stored.(string)
				if err := jobs.Reschedule("report", schedule.Cron(line)); err != nil {
					slog.Error("the old schedule stays", "error", err)
				}
			}
		}
	}()
	settings.Store("report", "* * * * * *")
	_ = jobs.Run(ctx)
	// Output: running report
}
