package policy_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
)

func (r *rig) stored(id string) dedup.Record {
	record, err := r.store.(dedup.Marks).Load(r.Context(), dedup.Key{Scope: "test", ID: id})
	require.NoError(r, err)
	return record
}

func failForGood(context.Context, string) error { return middleware.Permanent(errBoom) }

func TestTheAgeOfAStuckMessageOutlastsARestart(t *testing.T) {
	refuses := func(context.Context, string, adapters.Failure) error { return errBoom }
	for _, handle := range []func(context.Context, string) error{fail, failForGood} {
		simulate(t, func(r *rig) {
			cfg := config{MaxAttempts: 1000, DeadLetter: refuses}
			assert.False(r, r.deliver(r.instance(cfg, handle), "m", 4*time.Minute))

			listed := map[time.Time]bool{}
			cfg.Observer = func(e adapters.Event) {
				switch e.Kind {
				case adapters.EventStuck:
					listed[e.Since] = true
				case adapters.EventFreed:
					delete(listed, e.Since)
				}
			}
			restarted := r.instance(cfg, handle)
			time.AfterFunc(time.Second, func() { assert.WithinDuration(r, r.start, restarted.Stuck()[0].Since, time.Millisecond) })
			assert.False(r, r.deliver(restarted, "m", 2*time.Second))
			assert.Empty(r, listed)
		})
	}
}

func TestOnlyALongWaitLeavesARecordAndOnlyUntilItEnds(t *testing.T) {
	simulate(t, func(r *rig) {
		p := r.instance(config{MaxAttempts: 1000, MaxBackoff: time.Second}, func(context.Context, string) error {
			if time.Since(r.start) < time.Minute {
				return errBoom
			}
			return nil
		})
		time.AfterFunc(20*time.Second, func() { assert.Equal(r, dedup.Absent, r.stored("stuck/m").State) })
		var note testkit.List[string]
		time.AfterFunc(time.Minute-time.Millisecond, func() { note.Add(r.stored("stuck/m").History.Note) })
		assert.True(r, r.deliver(p, "m", time.Hour))
		assert.Equal(r, []string{"stuck since 946684800000"}, note.All())
		time.Sleep(2 * time.Second)
		assert.Equal(r, dedup.Absent, r.stored("stuck/m").State)
	})
}

func TestTheLogCountsTheDeadLettersThatItLeavesOut(t *testing.T) {
	simulate(t, func(r *rig) {
		var log testkit.Log
		p := r.instance(config{Logger: log.Logger()}, failForGood)
		for i := range 46 {
			require.True(r, r.deliver(p, strconv.Itoa(i), time.Second))
		}
		time.Sleep(time.Hour)
		assert.Equal(r, 20, strings.Count(log.String(), "a message was dead-lettered"))
		assert.Equal(r, 1, strings.Count(log.String(), "dead_letters_left_out=26 "), log.String())
		assert.Equal(r, "dead-lettered: boom", r.stored("45").History.Note)
	})
}

func TestOnlyAMessageThatKeepsFailingIsLoggedAsAnError(t *testing.T) {
	simulate(t, func(r *rig) {
		var log testkit.Log
		p := r.instance(config{Logger: log.Logger(), MaxAttempts: 1000}, fail)
		require.False(r, r.deliver(p, "a", 5*time.Minute))
		first, rest, _ := strings.Cut(log.String(), "\n")
		assert.Regexp(r, `level=WARN .*error=boom reason=failing`, first)
		assert.NotContains(r, first, "skip")
		assert.Regexp(r, `level=ERROR .*reason=failing.*onceward skip`, rest)
	})
}
