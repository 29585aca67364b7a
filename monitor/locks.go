package monitor

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/lock"
)

type lockMetrics struct {
	acquisitions, releases, renewals, timeouts, lost *prometheus.CounterVec
	wait, held                                       *prometheus.HistogramVec
	waiters                                          *prometheus.GaugeVec
}

func newLockMetrics(s *set) *lockMetrics {
	return &lockMetrics{
		acquisitions: s.counter("lock_acquisitions_total", "Tries to acquire a lock.", "locker", "result"),
		releases:     s.counter("lock_releases_total", "Releases of a lock.", "locker", "result"),
		renewals:     s.counter("lock_renewals_total", "Tries to renew a lock.", "locker", "result"),
		timeouts:     s.counter("lock_timeouts_total", "Waits for a lock that ran out of time.", "locker"),
		lost:         s.counter("locks_lost_total", "Holders cancelled because their lock was lost.", "locker"),
		wait:         s.histogram("lock_acquire_duration_seconds", "Time until a lock was acquired or given up.", "locker"),
		held:         s.histogram("lock_held_duration_seconds", "Time for which locks were held.", "locker"),
		waiters:      s.gauge("lock_waiters", "Callers that are acquiring a lock.", "locker"),
	}
}

// Locker returns the Observer of a lock.Config. The name labels all of that
// Locker's locks.
func (m *Monitor) Locker(name string) func(lock.Event) {
	name = label(name)
	v, rates := m.locks, m.health.rates("locker", name)
	timeouts, lost, waiters := v.timeouts.WithLabelValues(name), v.lost.WithLabelValues(name), v.waiters.WithLabelValues(name)
	wait, held := v.wait.WithLabelValues(name), v.held.WithLabelValues(name)
	return func(e lock.Event) {
		outcome := result(e.Err)
		switch e.Kind {
		case lock.EventAcquiring:
			waiters.Inc()
		case lock.EventAcquired:
			waiters.Dec()
			v.acquisitions.WithLabelValues(name, outcome).Inc()
			wait.Observe(e.Duration.Seconds())
			rates.acquire.add(outcome == "unavailable" || outcome == "error")
			if e.Waits && (outcome == "busy" || outcome == "cancelled" && errors.Is(e.Err, context.DeadlineExceeded)) {
				timeouts.Inc()
			}
		case lock.EventRenewed:
			v.renewals.WithLabelValues(name, outcome).Inc()
		case lock.EventLost:
			lost.Inc()
		case lock.EventReleased:
			v.releases.WithLabelValues(name, outcome).Inc()
			held.Observe(e.Duration.Seconds())
			rates.release.add(e.Err != nil)
		}
	}
}
