package compat_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/test/compat/driver"
	"github.com/onceward/onceward/test/testdb"
)

// shortLease is for the tests that wait out a lease. It allows for a busy machine.
const shortLease = 5 * time.Second

var succeed = driver.Reply{Ending: driver.Succeed}

func doneMarks(t *testing.T, first, second *process) {
	for _, id := range []string{"order-1", "a b:{c}/é\x00\n", strings.Repeat("x", 1024)} {
		request := driver.Request{Op: driver.Do, ID: id}
		attempt, returned := first.run(t, request, succeed)
		assert.Equal(t, driver.Attempt{Number: 1}, attempt)
		assertOutcome(t, "handled", returned)
		assertOutcome(t, "duplicate", second.notRun(t, request))
	}
}

func keptResults(t *testing.T, first, second *process) {
	for i, result := range []string{"", "receipt 7 é\n", strings.Repeat("long ", 2000)} {
		request := driver.Request{Op: driver.DoValue, ID: fmt.Sprint("order-", i)}
		first.run(t, request, driver.Reply{Text: result})
		returned := second.notRun(t, request)
		assertOutcome(t, "duplicate", returned)
		assert.Equal(t, result, returned.Text)
	}
}

func fingerprints(t *testing.T, first, second *process) {
	for _, op := range []driver.Op{driver.Do, driver.DoValue} {
		request := driver.Request{Op: op, ID: string(op), Payload: "10 EUR"}
		first.run(t, request, succeed)
		assertOutcome(t, "duplicate", second.notRun(t, request))
		request.Payload = "99 EUR"
		assert.Equal(t, "fingerprint", second.notRun(t, request).Err)
	}
}

// failures has the two processes take turns at one message.
func failures(t *testing.T, first, second *process) {
	request := driver.Request{Op: driver.Do, ID: "order"}
	for i, turn := range []struct {
		told   driver.Attempt
		ending driver.Ending
	}{
		{driver.Attempt{Number: 1}, driver.Fail},
		{driver.Attempt{Number: 2, Failures: 1}, driver.Later},
		{driver.Attempt{Number: 3, Failures: 1}, driver.Panic},
		{driver.Attempt{Number: 4, Failures: 2, Interrupted: true}, driver.Fail},
		{driver.Attempt{Number: 5, Failures: 3, Interrupted: true}, driver.Succeed},
	} {
		attempt, _ := []*process{first, second}[i%2].run(t, request, driver.Reply{Ending: turn.ending, Text: "boom"})
		assert.Equal(t, turn.told, attempt)
	}
	assertOutcome(t, "duplicate", second.notRun(t, request))
}

func liveClaim(t *testing.T, first, second *process) {
	request := driver.Request{Op: driver.Do, ID: "order", Lease: shortLease}
	holder := first.start(t, request)
	holder.expect(driver.Running)

	// The second keeps trying for longer than the lease, so only renewals keep it out.
	request.Wait = shortLease * 3 / 2
	assert.Equal(t, "busy", second.notRun(t, request).Err)

	holder.reply(succeed)
	assertOutcome(t, "handled", holder.expect(driver.Returned))
	assertOutcome(t, "duplicate", second.notRun(t, request))
}

// killedHolder has a fingerprint, which only the new version stores with a claim.
func killedHolder(t *testing.T, first, second *process) {
	request := driver.Request{Op: driver.Do, ID: "order", Lease: shortLease, Payload: "10 EUR"}
	victim := first.another(t)
	before := time.Now()
	victim.start(t, request).expect(driver.Running)
	victim.Kill()

	request.Wait = testkit.Patience
	successor := second.start(t, request)
	assert.Equal(t, driver.Attempt{Number: 2, Takeovers: 1, Interrupted: true}, successor.expect(driver.Running).Attempt)
	assert.Greater(t, time.Since(before), shortLease*9/10, "the claim was taken over before its lease ran out")

	// The first version also reads the takeover that the second recorded.
	successor.reply(driver.Reply{Ending: driver.Fail, Text: "boom"})
	successor.expect(driver.Returned)
	attempt, returned := first.run(t, request, succeed)
	assert.Equal(t, driver.Attempt{Number: 3, Failures: 1, Takeovers: 1, Interrupted: true}, attempt)
	assertOutcome(t, "handled", returned)
}

// race gives each id to both processes at the same moment. On SQL, the handler
// also writes a row in its transaction.
func (f fleet) race(t *testing.T) {
	const ids, atOnce = 100, 10
	reply := succeed
	if f.db.Kind != "" {
		db := f.db.Open(t)
		testdb.Exec(t, db, "CREATE TABLE effects (n INTEGER)")
		reply.SQL = "INSERT INTO effects VALUES (1)"
		defer func() { assert.Equal(t, ids, testdb.Int(t, db, "SELECT COUNT(*) FROM effects")) }()
	}

	wins := map[*process]int{}
	for round := range ids / atOnce {
		var pairs [atOnce][2]*call
		for i := range pairs {
			request := driver.Request{Op: driver.Do, ID: fmt.Sprint("order-", round, "-", i), Wait: testkit.Patience}
			order := [2]*process{f.old, f.new}
			if i%2 == 1 {
				order = [2]*process{f.new, f.old}
			}
			pairs[i] = [2]*call{order[0].start(t, request), order[1].start(t, request)}
		}
		for i, pair := range pairs {
			winner, event := nextOfEither(t, pair[0], pair[1])
			require.Equal(t, driver.Running, event.Kind, "%+v", event)
			winner.reply(reply)
			assertOutcome(t, "handled", winner.expect(driver.Returned))
			wins[winner.process]++
			if winner == pair[1] {
				pairs[i] = [2]*call{winner, pair[0]}
			}
		}
		for _, pair := range pairs {
			loser := pair[1]
			assertOutcome(t, "duplicate", loser.expect(driver.Returned))
		}
	}
	t.Logf("old ran %d ids and new ran %d", wins[f.old], wins[f.new])
}
