//go:build linux

package limits_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/schedule"
)

// lineOf returns a line of n bytes, in which term is repeated in place of the %s.
func lineOf(n int, format, term string) string {
	line := fmt.Sprintf(format, strings.Repeat(term+",", (n-len(format))/(len(term)+1)-1)+term)
	return line + strings.Repeat(" ", n-len(line))
}

func TestScheduler(t *testing.T) {
	run := func(context.Context, schedule.Tick) error { return nil }
	add := func(t *testing.T, job schedule.Job) error {
		s, err := schedule.New(newGuard(t), schedule.Config{})
		require.NoError(t, err)
		job.Schedule = schedule.Every(time.Hour)
		return s.Add(job)
	}
	next := func(s schedule.Schedule) error { return errorOf(s.Next(time.Unix(0, 0))) }
	check(t, usualCaps, []limit{
		// Each of these terms stands for all values of its field.
		{"cron line", 4096, huge, "the limit is 4096", func(_ *testing.T, n int) error { return next(schedule.Cron(lineOf(n, "%s * * * *", "1-0"))) }},
		{"Quartz line", 4096, huge, "the limit is 4096", func(_ *testing.T, n int) error {
			return next(schedule.Quartz(lineOf(n, "0 0 0 * * ? %s", "*")))
		}},
		{"Quartz year", 2199, math.MaxInt, "year.*1970 to 2199", func(_ *testing.T, n int) error {
			return next(schedule.Quartz(fmt.Sprint("0 0 0 * * ? 1970-", n)))
		}},
		{"job name", 128, huge, "name.*1 to 128", func(t *testing.T, n int) error { return add(t, schedule.Job{Name: text(n), Run: run}) }},
		{"step name", 128, huge, "name.*1 to 128", func(t *testing.T, n int) error {
			return add(t, schedule.Job{Name: "job", Steps: []schedule.Step{{Name: text(n), Run: run}}})
		}},
		{"step concurrency", 1 << 16, math.MaxInt, "Concurrency.*1 to 65536", func(t *testing.T, n int) error {
			return add(t, schedule.Job{Name: "job", Steps: []schedule.Step{{Name: "step", Run: run, Concurrency: n}}})
		}},
		{"job attempts", math.MaxInt32, math.MaxInt, "MaxAttempts.*1 to 2147483647", func(t *testing.T, n int) error {
			return add(t, schedule.Job{Name: "job", Run: run, MaxAttempts: n})
		}},
		{"shard key", 512, huge, "shard's key.*1 to 512", func(t *testing.T, n int) error {
			shards := func(context.Context, schedule.Tick) ([]string, error) { return []string{text(n)}, nil }
			_, err := runOneTick(t, schedule.Step{Name: text(128), Run: run, Shards: shards})
			return err
		}},
		{"last error", 118, huge, "cut to 118$", func(t *testing.T, n int) error {
			status, err := runOneTick(t, schedule.Step{Name: "step", Run: func(context.Context, schedule.Tick) error {
				return middleware.Permanent(errors.New(text(n)))
			}})
			require.Error(t, err)
			return cutTo(len(status.LastError), n)
		}},
	})
}

// runOneTick runs a job with the longest name, and returns how its tick has ended.
func runOneTick(t *testing.T, step schedule.Step) (status schedule.Status, _ error) {
	ended := make(chan error, 1)
	s, err := schedule.New(newGuard(t), schedule.Config{Observer: func(e schedule.Event) {
		if e.Kind == schedule.EventEnded {
			ended <- e.Err
		}
	}})
	require.NoError(t, err)
	job := schedule.Job{Name: text(128), Schedule: schedule.After(time.Hour), Steps: []schedule.Step{step}}
	require.NoError(t, s.Add(job))
	ctx, stop := context.WithCancel(t.Context())
	stopped := testkit.Go(func() error { return s.Run(ctx) })
	tickErr := testkit.Recv(t, ended)
	testkit.Until(t, "the tick is in the history", func() bool {
		status, _ = s.Status(ctx, job.Name)
		return len(status.History) > 0
	})
	stop()
	require.NoError(t, testkit.Recv(t, stopped))
	return status, tickErr
}
