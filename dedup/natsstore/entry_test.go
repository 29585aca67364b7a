package natsstore

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/dedup"
)

func TestCountDown(t *testing.T) {
	const s = time.Second
	written := time.Unix(1_000_000, 0)
	// Each record was written with a lease or backoff of 30 s, and a TTL of 1,000 s.
	for name, c := range map[string]struct {
		state                    dedup.State
		elected, now             time.Duration // after the write
		wantLease, wantRetention time.Duration
	}{
		"a lease that holds":                   {dedup.Running, -time.Hour, 10 * s, 20 * s, 970 * s},
		"a lease that has run out":             {dedup.Running, -time.Hour, 40 * s, 0, 960 * s},
		"a record that is about to be removed": {dedup.Running, -time.Hour, 1001 * s, 0, 0},
		"a leader whose clock is behind":       {dedup.Running, -20 * s, -10 * s, 30 * s, 970 * s},
		"a lease counts from an election":      {dedup.Running, 50 * s, 55 * s, 25 * s, 920 * s},
		"but not from a much later one":        {dedup.Running, 90 * s, 91 * s, 0, 909 * s},
		"a backoff ignores elections":          {dedup.Released, 50 * s, 55 * s, 0, 945 * s},
	} {
		e := entry{revision: 1, written: written, header: nats.Header{"Nats-TTL": {"1000"}}}
		r := e.countDown(dedup.Record{State: c.state, Lease: 30 * s}, clock{now: written.Add(c.now), leaderSince: written.Add(c.elected)})
		assert.Equal(t, dedup.Record{State: c.state, Lease: c.wantLease, Retention: c.wantRetention}, r, name)
	}
	edited := entry{revision: 1, written: written}.countDown(dedup.Record{State: dedup.Done}, clock{now: written})
	assert.Negative(t, edited.Retention, "a record without a TTL")
}
