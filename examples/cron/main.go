// Cron runs a sharded settlement on three processes, kills one in the middle of a
// shard, and prints from the job's own ledger who ran what in the first two ticks.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"

	"github.com/onceward/onceward/examples/stage"
)

const merchants = 12

var (
	redisAddr = flag.String("redis", "", "host:port of Redis; default an embedded stand-in")
	dbURL     = flag.String("db", "", "a postgres://, mysql:// or sqlite: URL, to use instead of Redis")
)

func main() { stage.Main(coordinate, work) }

func coordinate(ctx context.Context) error {
	var embed []string
	if *dbURL == "" {
		embed = append(embed, "redis")
	}
	stop, err := stage.SetUp("cron", embed...)
	defer stop()
	if err != nil {
		return err
	}
	fmt.Printf("Three processes settle %d merchants every 2 s, and then report.\n", merchants)
	var (
		entries []stage.Entry
		ticks   []string // those that have reported
	)
	err = stage.RunWorkers(ctx, func(all []stage.Entry) (bool, error) {
		entries, ticks = all, nil
		for _, e := range all {
			if e.ID == "report" && !slices.Contains(ticks, e.Kind) {
				ticks = append(ticks, e.Kind)
			}
		}
		return len(ticks) >= 2, nil
	})
	if err != nil {
		return err
	}

	faults := 0
	for _, tick := range ticks[:2] {
		fmt.Println("\ntick", tick)
		for _, e := range entries {
			if e.Kind == tick {
				fmt.Printf("  %-12s %s%s\n", e.ID, e.Worker, map[bool]string{true: "  (told that it was interrupted)"}[e.Interrupted])
			}
		}
		tally := stage.Count(entries, tick)
		missing := merchants + 1 - tally.IDs
		fmt.Printf("  missing: %d, announced reruns: %d, unannounced reruns: %d\n", missing, tally.Announced, tally.Unannounced)
		faults += missing + tally.Unannounced
	}
	if faults > 0 {
		return errors.New("a shard is missing, or ran again without warning")
	}
	return nil
}
