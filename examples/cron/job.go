package main

import (
	"context"

	"github.com/onceward/onceward/schedule"
)

// This file is the part to copy. The others run the demonstration.

// settlement settles each merchant, on whichever instance is free, and then reports.
func settlement(when schedule.Schedule, merchants []string, settle, report func(context.Context, schedule.Tick) error) schedule.Job {
	return schedule.Job{
		Name:     "settlement",
		Schedule: when, // such as schedule.Cron("CRON_TZ=Europe/Paris 0 3 * * *")
		Steps: []schedule.Step{
			{Name: "settle", Run: settle, Shards: func(context.Context, schedule.Tick) ([]string, error) { return merchants, nil }},
			{Name: "report", Run: report},
		},
	}
}
