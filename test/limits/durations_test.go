//go:build linux

package limits_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/alicebob/miniredis/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/dedup/tiered"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/memlock"
	"github.com/onceward/onceward/lock/zklock"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/monitor"
	"github.com/onceward/onceward/schedule"
	"github.com/onceward/onceward/test/testserver"
)

const (
	millisecond = int64(time.Millisecond)
	shortest    = 100 * millisecond
	day         = int64(24 * time.Hour)
	century     = 100 * 365 * day
)

// between returns the two limits of a duration, which errors call name.
func between(name string, low, high int64, try func(*testing.T, time.Duration) error) []limit {
	cause := name + " is .*: give " + time.Duration(low).String() + " to " + time.Duration(high).String()
	tryInt := func(t *testing.T, n int) error { return try(t, time.Duration(n)) }
	return []limit{{"shortest " + name, low, math.MinInt64, cause, tryInt}, {"longest " + name, high, math.MaxInt64, cause, tryInt}}
}

// timeout is between for the usual range.
func timeout(name string, try func(*testing.T, time.Duration) error) []limit {
	return between(name, millisecond, century, try)
}

func TestDurations(t *testing.T) {
	guard := func(cfg middleware.Config) error {
		cfg.Scope = "s"
		return errorOf(middleware.New(memstore.New(), cfg))
	}
	do := func(t *testing.T, opt middleware.Option) error {
		return errorOf(newGuard(t).Do(t.Context(), "id", succeed, opt))
	}
	locked := func(t *testing.T, opt lock.Option) error {
		// With a limit of 1 ms, a busy machine can reach it.
		err := testkit.Locker(t, memlock.New(), lock.Config{Lease: time.Minute}).Do(t.Context(), "name", succeed, opt)
		if errors.Is(err, lock.ErrInvalid) {
			return err
		}
		return nil
	}
	adapter := func(t *testing.T, cfg kafka.Config) error {
		return errorOf(kafka.NewHandler(newGuard(t), func(context.Context, *sarama.ConsumerMessage) error { return nil }, cfg))
	}
	onRedis := func(t *testing.T, cfg redisstore.Config) error {
		return errorOf(redisstore.New(testserver.RedisClient(t, miniredis.RunT(t).Addr()), cfg))
	}
	job := func(t *testing.T, job schedule.Job) error {
		s, err := schedule.New(newGuard(t), schedule.Config{})
		require.NoError(t, err)
		job.Name, job.Schedule, job.Run = "job", schedule.Every(time.Hour), func(context.Context, schedule.Tick) error { return nil }
		return s.Add(job)
	}
	scheduler := func(t *testing.T, cfg schedule.Config) error { return errorOf(schedule.New(newGuard(t), cfg)) }
	watch := func(cfg monitor.Config) error { return errorOf(monitor.New(prometheus.NewRegistry(), cfg)) }

	check(t, usualCaps, slices.Concat(
		between("Lease", shortest, day, func(_ *testing.T, d time.Duration) error { return guard(middleware.Config{Lease: d}) }),
		timeout("StoreTimeout", func(_ *testing.T, d time.Duration) error { return guard(middleware.Config{StoreTimeout: d}) }),
		timeout("MarkTimeout", func(_ *testing.T, d time.Duration) error { return guard(middleware.Config{MarkTimeout: d}) }),
		between("Retention", shortest, century, func(t *testing.T, d time.Duration) error { return do(t, middleware.WithRetention(d)) }),
		timeout("Wait", func(t *testing.T, d time.Duration) error { return do(t, middleware.WithWait(d)) }),
		timeout("Timeout", func(t *testing.T, d time.Duration) error { return do(t, middleware.WithTimeout(d)) }),

		between("Lease", shortest, day, func(_ *testing.T, d time.Duration) error {
			return errorOf(lock.New(memlock.New(), lock.Config{Lease: d}))
		}),
		timeout("CallTimeout", func(_ *testing.T, d time.Duration) error {
			return errorOf(lock.New(memlock.New(), lock.Config{CallTimeout: d}))
		}),
		between("the lease", shortest, day, func(t *testing.T, d time.Duration) error { return locked(t, lock.WithLease(d)) }),
		timeout("the longest wait", func(t *testing.T, d time.Duration) error { return locked(t, lock.WithWait(d)) }),
		timeout("the longest hold", func(t *testing.T, d time.Duration) error { return locked(t, lock.WithMaxHold(d)) }),
		between("the renewal interval", millisecond, int64(30*time.Second), func(t *testing.T, d time.Duration) error { return locked(t, lock.WithRenewEvery(d)) }),
		between("SessionTimeout", shortest, day, func(t *testing.T, d time.Duration) error {
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			_, err := zklock.Connect(ended, []string{testserver.FreeAddr(t)}, zklock.Config{SessionTimeout: d})
			if errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		}),

		timeout("MinBackoff", func(t *testing.T, d time.Duration) error { return adapter(t, kafka.Config{MinBackoff: d}) }),
		timeout("MaxBackoff", func(t *testing.T, d time.Duration) error {
			return adapter(t, kafka.Config{MinBackoff: time.Millisecond, MaxBackoff: d})
		}),
		timeout("Grace", func(t *testing.T, d time.Duration) error { return adapter(t, kafka.Config{Grace: d}) }),

		between("PackAfter", shortest, century, func(t *testing.T, d time.Duration) error { return onRedis(t, redisstore.Config{PackAfter: d}) }),
		between("ReplicaTimeout", millisecond, int64(time.Minute), func(t *testing.T, d time.Duration) error {
			return onRedis(t, redisstore.Config{ReplicaTimeout: d})
		}),
		timeout("Timeout", func(_ *testing.T, d time.Duration) error {
			return errorOf(tiered.New(memstore.New(), memstore.New(), tiered.Config{Timeout: d}))
		}),

		between("the interval", shortest, century, func(_ *testing.T, d time.Duration) error { return errorOf(schedule.Every(d).Next(time.Unix(0, 0))) }),
		between("Backoff", millisecond, day, func(t *testing.T, d time.Duration) error { return job(t, schedule.Job{Backoff: d}) }),
		between("Retention", shortest, century, func(t *testing.T, d time.Duration) error { return job(t, schedule.Job{Retention: d}) }),
		timeout("RunMissedWithin", func(t *testing.T, d time.Duration) error { return job(t, schedule.Job{RunMissedWithin: d}) }),
		timeout("Grace", func(t *testing.T, d time.Duration) error { return scheduler(t, schedule.Config{Grace: d}) }),
		timeout("PollEvery", func(t *testing.T, d time.Duration) error { return scheduler(t, schedule.Config{PollEvery: d}) }),

		timeout("Timeout", func(_ *testing.T, d time.Duration) error { return watch(monitor.Config{Timeout: d}) }),
		timeout("CacheFor", func(_ *testing.T, d time.Duration) error { return watch(monitor.Config{CacheFor: d}) }),
		timeout("Window", func(_ *testing.T, d time.Duration) error { return watch(monitor.Config{Window: d}) }),
		timeout("ScanEvery", func(_ *testing.T, d time.Duration) error { return watch(monitor.Config{ScanEvery: d}) }),
		timeout("LongHold", func(_ *testing.T, d time.Duration) error { return watch(monitor.Config{LongHold: d}) }),
		timeout("LongWait", func(_ *testing.T, d time.Duration) error { return watch(monitor.Config{LongWait: d}) }),
	))
}
