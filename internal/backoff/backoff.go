// Package backoff spaces out retries.
package backoff

import (
	"math/rand/v2"
	"time"
)

// Policy doubles a delay from Min up to Max.
type Policy struct {
	Min, Max time.Duration
}

// Delay returns the pause after the given number of earlier pauses. It is drawn
// from the upper half of the step, so that contenders drift apart.
func (p Policy) Delay(earlier int) time.Duration {
	step := p.Min
	for ; earlier > 0 && step < p.Max; earlier-- {
		step *= 2
	}
	step = min(step, p.Max)
	return step - rand.N(step/2+1)
}
