package monitor

import (
	"sync/atomic"
	"time"
)

// tally counts calls since the start. The window comes from readings that reports
// take, so that a call costs no look at the clock.
type tally struct{ ok, failed atomic.Int64 }

func (t *tally) add(failed bool) {
	if failed {
		t.failed.Add(1)
	} else {
		t.ok.Add(1)
	}
}

type counts struct{ ok, failed int64 }

func (t *tally) read() counts { return counts{t.ok.Load(), t.failed.Load()} }

func (c counts) since(old counts) Rate {
	ok, failed := c.ok-old.ok, c.failed-old.failed
	if ok+failed == 0 {
		return Rate{Success: 1}
	}
	return Rate{Calls: ok + failed, Success: float64(ok) / float64(ok+failed)}
}

type reading struct {
	at               time.Time
	acquire, release counts
}

type meter struct {
	kind, name       string
	acquire, release tally
	readings         []reading // guarded by health.reporting; at most Window / CacheFor + 2
}

func (h *health) rates(kind, name string) *meter {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.meters {
		if m.kind == kind && m.name == name {
			return m
		}
	}
	m := &meter{kind: kind, name: name, readings: []reading{{at: time.Now()}}}
	h.meters = append(h.meters, m)
	return m
}

// measure goes back to the latest reading that is a window old.
func (m *meter) measure(window time.Duration) Rates {
	now := reading{time.Now(), m.acquire.read(), m.release.read()}
	m.readings = append(m.readings, now)
	for now.at.Sub(m.readings[1].at) >= window {
		m.readings = m.readings[1:]
	}
	old := m.readings[0]
	return Rates{Kind: m.kind, Name: m.name, Seconds: now.at.Sub(old.at).Seconds(), Acquire: now.acquire.since(old.acquire), Release: now.release.since(old.release)}
}
