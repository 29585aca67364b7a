package policy

import (
	"sync"
	"sync/atomic"
	"time"
)

// probeEvery is the least time between two retries while the store shows no sign
// of being back.
const probeEvery = 250 * time.Millisecond

// prober keeps the messages that wait for the store from hammering it. They take
// turns to probe it, and all go again when any message gets through.
//
// A message's first try is never held back: the store may be failing for only some
// ids, as a Cluster with one node down does.
type prober struct {
	waiting atomic.Bool // a try has failed since the last recovery

	mu         sync.Mutex // guards the fields below
	recoveries uint64
	lastProbe  time.Time
}

// outage is a store error that one message has met.
type outage struct {
	err        error
	recoveries uint64 // how many there had been by then
}

func (p *prober) failed(err error) *outage {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting.Store(true)
	return &outage{err: err, recoveries: p.recoveries}
}

// recovered says that a handler has started, or that a retry got an answer. A new
// message that turns out to be a duplicate shows nothing, since a full Redis still
// answers those.
func (p *prober) recovered() {
	if !p.waiting.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting.Store(false)
	p.recoveries++
}

func (p *prober) hasRecovered(o *outage) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.recoveries != o.recoveries
}

func (p *prober) mayRetry(o *outage) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.recoveries != o.recoveries {
		return true
	}
	if time.Since(p.lastProbe) < probeEvery {
		return false
	}
	p.lastProbe = time.Now()
	return true
}
