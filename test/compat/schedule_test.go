package compat_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/test/compat/driver"
	"github.com/onceward/onceward/test/testserver"
)

const tickInterval = 2 * time.Second

// schedulerDeploy takes a job through a rolling deploy and then a rollback. With
// overrun, the new scheduler starts while the old one is a tick behind.
func (f fleet) schedulerDeploy(t *testing.T, overrun bool) {
	// A machine that stalls for an interval makes any scheduler skip a tick.
	// So a missed tick fails the test only if it happens in each of three deploys.
	for try := 1; ; try++ {
		job := driver.Request{Op: driver.Schedule, ID: fmt.Sprint("report-", try), Every: tickInterval}
		ticks := f.deploy(t, job, overrun)
		last := ticks[len(ticks)-1]
		if last.Sub(ticks[0]) == time.Duration(len(ticks)-1)*tickInterval {
			f.rollBack(t, job, last)
			return
		}
		require.Less(t, try, 3, "a tick was missed: %v", ticks)
		t.Logf("a tick was missed, so the deploy is repeated: %v", ticks)
	}
}

// deploy runs a job on the old scheduler, then on both, then on the new one. It
// checks that no tick ran twice, and returns those that ran, in order.
func (f fleet) deploy(t *testing.T, job driver.Request, overrun bool) []time.Time {
	var ticks []time.Time
	finish := func(c *call, e driver.Event) {
		require.Equal(t, driver.Running, e.Kind, "%+v", e)
		assert.Equal(t, driver.Attempt{Number: 1}, e.Attempt)
		require.False(t, slices.ContainsFunc(ticks, e.Tick.Equal), "the tick %v ran twice", e.Tick)
		ticks = append(ticks, e.Tick)
		c.reply(succeed)
	}

	oldScheduler := f.old.start(t, job)
	firstRun := oldScheduler.expect(driver.Running)
	var newScheduler *call
	if overrun {
		// The second tick falls due during the first run. The new scheduler starts
		// after that, and has a moment to read the cursor before the run ends.
		time.Sleep(time.Until(firstRun.Tick.Add(tickInterval + 50*time.Millisecond)))
		newScheduler = f.new.start(t, job)
		time.Sleep(tickInterval / 8)
		finish(oldScheduler, firstRun)
	} else {
		finish(oldScheduler, firstRun)
		newScheduler = f.new.start(t, job)
	}
	for range 3 {
		finish(nextOfEither(t, oldScheduler, newScheduler))
	}
	oldScheduler.drain(finish)
	finish(newScheduler, newScheduler.expect(driver.Running))
	newScheduler.drain(finish)

	// Both versions know each tick by the same id, whichever of them ran it.
	for _, tick := range ticks {
		for _, p := range []*process{f.old, f.new} {
			assertOutcome(t, "duplicate", p.notRun(t, driver.Request{Op: driver.Once, ID: job.ID, Tick: tick}))
		}
	}
	slices.SortFunc(ticks, time.Time.Compare)
	return ticks
}

// rollBack returns a job to the old scheduler. That cannot read the cursor which
// the new one wrote, and waits until an operator has forgotten it.
func (f fleet) rollBack(t *testing.T, job driver.Request, lastTick time.Time) {
	scheduler := f.old.start(t, job)
	output, code := testserver.Exec(t, f.command, "--store", f.url, "--timeout", "1m", "forget", scopeOf(t), job.ID+"@cursor")
	require.Zero(t, code, output)

	finish := func(c *call, e driver.Event) {
		assert.True(t, e.Tick.After(lastTick), "the tick %v ran after %v", e.Tick, lastTick)
		c.reply(succeed)
	}
	finish(scheduler, scheduler.expect(driver.Running))
	scheduler.drain(finish)
}

// schedulerUnfinishedTick has the new scheduler take up a tick that failed on the
// old one. It can learn the tick and the pause only from the notes in the store.
func (f fleet) schedulerUnfinishedTick(t *testing.T) {
	const backoff = 6 * time.Second // With jitter, the pause is at least half of this.
	job := driver.Request{Op: driver.Schedule, ID: "report", Backoff: backoff}
	oldScheduler := f.old.start(t, job)
	tick := oldScheduler.expect(driver.Running).Tick
	oldScheduler.cancel() // It starts no retry, and gives the running handler its Grace.
	failedAt := time.Now()
	oldScheduler.reply(driver.Reply{Ending: driver.Fail, Text: "boom"})
	oldScheduler.expect(driver.Returned)

	newScheduler := f.new.start(t, job)
	retry := newScheduler.expect(driver.Running)
	assert.GreaterOrEqual(t, time.Since(failedAt), backoff/2, "the pause was not kept")
	assert.Equal(t, tick, retry.Tick)
	assert.Equal(t, driver.Attempt{Number: 2, Failures: 1}, retry.Attempt)
	newScheduler.reply(succeed)
	newScheduler.stop()
	assertOutcome(t, "duplicate", f.old.notRun(t, driver.Request{Op: driver.Once, ID: job.ID, Tick: tick}))
}
