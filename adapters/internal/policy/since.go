package policy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/stored"
)

// A message that stays stuck leaves the time at which that began in a record of its own, so
// that a restart or a rebalance does not start its age, and so its alert, again.
const (
	sinceNote      = stored.StuckNote + "%d"
	sinceRetention = 7 * 24 * time.Hour
	// keepSinceAfter spares the store a record for each short wait.
	keepSinceAfter = 30 * time.Second
)

// listStep lists a job that is not settled. ran says that its handler has just been called.
func (j *Job[M]) listStep(ctx context.Context, id string, step Step, ran bool) {
	age, shared := j.list(id, step)
	// A message that has failed without running here was stuck before it came.
	inherited := !ran && age == 0 && slices.Contains([]adapters.Reason{adapters.Held, adapters.Undeliverable, adapters.Failing}, step.Reason)
	if shared || step.Reason == adapters.Unavailable || age < keepSinceAfter && !inherited {
		return
	}
	p := j.policy
	opts := p.claimer.Supervised()
	opts.Retention = sinceRetention
	run, _, err := p.claimer.Claim(ctx, stored.StuckPrefix+p.Place(j.Msg), opts)
	if run == nil || err != nil {
		return // The next try asks again.
	}
	since := time.Now().Add(-age).UnixMilli()
	stored := sinceIn(run.History().Note, since)
	run.Release(dedup.History{Note: fmt.Sprintf(sinceNote, min(since, stored))}, 0)
	p.stuck.share(j.listed, time.UnixMilli(stored), stored < since)
}

// sinceIn returns the time in a note, in Unix milliseconds, or otherwise if it has none.
func sinceIn(note string, otherwise int64) int64 {
	var stored int64
	if _, err := fmt.Sscanf(note, sinceNote, &stored); err != nil || stored <= 0 { // A new record has no note.
		return otherwise
	}
	return stored
}

// forgetSince lets the record of a message that is settled expire at once.
func (j *Job[M]) forgetSince(ctx context.Context) {
	opts := j.policy.claimer.Supervised()
	opts.Retention = time.Second
	if run, _, _ := j.policy.claimer.Claim(ctx, stored.StuckPrefix+j.policy.Place(j.Msg), opts); run != nil {
		run.Release(dedup.History{}, 0)
	}
}
