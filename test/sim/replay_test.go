package sim

import (
	"math/rand/v2"
	"time"
)

// In some scenarios an operator sends the dead letters back. Each record that may be given up
// has a place at the end of its partition, which is a gap unless its letter was there in time.

const (
	replayFrom, replayUntil = faultPeriod + 10*time.Second, faultPeriod + 15*time.Second
	countReplays            = "deliveries of dead letters that were sent back"
)

func (s *scenario) planReplays(rng *rand.Rand) {
	for _, r := range s.records {
		if r.kind != kinds[0] {
			s.records = append(s.records, &record{message: r.message, published: between(rng, replayFrom, replayUntil), partition: r.partition, replayOf: r})
		}
	}
}

// exists is final once the record is due to be published.
func (r *record) exists() bool {
	if r.replayOf == nil {
		return true
	}
	at := time.Duration(r.replayOf.deadLetteredAt.Load())
	return at != 0 && at < r.published
}
