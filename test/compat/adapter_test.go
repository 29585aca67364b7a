package compat_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/test/compat/driver"
)

// adapterFailure moves a failing record to the other version, as a rebalance would.
func adapterFailure(t *testing.T, first, second *process) {
	// The hour holds up neither successor. The release keeps its backoff in
	// memory, and ignores the one that the new code stores.
	request := driver.Request{Op: driver.Process, ID: "orders", Backoff: time.Hour, MaxAttempts: 2, DeadLetter: true}
	owner := first.start(t, request)
	owner.expect(driver.Running)
	owner.reply(driver.Reply{Ending: driver.Fail, Text: "first failure"})
	assert.Equal(t, "failing", owner.expect(driver.Stuck).Text)
	owner.stop()

	// The two failures add up to MaxAttempts.
	successor := second.start(t, request)
	assert.Equal(t, driver.Attempt{Number: 2, Failures: 1}, successor.expect(driver.Running).Attempt)
	successor.reply(driver.Reply{Ending: driver.Fail, Text: "second failure"})
	letter := successor.expect(driver.DeadLettered)
	assert.Equal(t, driver.Attempt{Number: 2}, letter.Attempt)
	assert.Contains(t, letter.Text, "second failure")
	assert.Empty(t, successor.expect(driver.Returned).Err)

	// A dead letter that is sent back runs again, with no failures against it.
	attempt, returned := first.run(t, request, succeed)
	assert.Equal(t, driver.Attempt{Number: 3}, attempt)
	assert.Empty(t, returned.Err)
	assert.Empty(t, second.notRun(t, request).Err)
}

// adapterHeldRecord has one version hold a permanent failure, and the other
// dead-letter it without running it again.
func adapterHeldRecord(t *testing.T, first, second *process) {
	request := driver.Request{Op: driver.Process, ID: "orders"}
	owner := first.start(t, request)
	owner.expect(driver.Running)
	owner.reply(driver.Reply{Ending: driver.Permanent, Text: "no such account"})
	assert.Equal(t, "held", owner.expect(driver.Stuck).Text)
	owner.stop()

	request.DeadLetter = true
	successor := second.start(t, request)
	letter := successor.expect(driver.DeadLettered)
	assert.Equal(t, driver.Attempt{Number: 1}, letter.Attempt)
	assert.Contains(t, letter.Text, "no such account")
	assert.Empty(t, successor.expect(driver.Returned).Err)
}
