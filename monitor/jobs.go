package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/schedule"
)

// The label of a job is "name", since Prometheus sets "job" itself.
type jobMetrics struct {
	runs, ticks                          *prometheus.CounterVec
	lateness                             *prometheus.HistogramVec
	lastSuccess, lastMissed, paused, due *prometheus.GaugeVec
}

func newJobMetrics(s *set) *jobMetrics {
	return &jobMetrics{
		runs:        s.counter("job_runs_total", "Runs of jobs, steps and shards on this instance.", "scope", "name", "result"),
		ticks:       s.counter("job_ticks_total", "Ticks that this instance saw end, whoever ran them, or found missed.", "scope", "name", "result"),
		lateness:    s.histogram("job_lateness_seconds", "Time from a tick to the start of a run.", "scope", "name"),
		lastSuccess: s.gauge("job_last_success_timestamp_seconds", "When a tick last succeeded, on any instance.", "scope", "name"),
		lastMissed:  s.gauge("job_last_missed_timestamp_seconds", "When a tick was last found missed, by any instance.", "scope", "name"),
		paused:      s.gauge("job_paused", "Whether the job is paused.", "scope", "name"),
		due:         s.gauge("job_due_timestamp_seconds", "The tick that this instance waits for or works on.", "scope", "name"),
	}
}

// Jobs is the Observer of a schedule.Config.
func (m *Monitor) Jobs(e schedule.Event) {
	v, job, outcome := m.jobs, e.Tick.Job, "ok"
	if e.Err != nil {
		outcome = "failed"
	}
	switch e.Kind {
	case schedule.EventDue:
		v.due.WithLabelValues(e.Scope, job).Set(float64(e.Tick.Time.Unix()))
		v.ticks.WithLabelValues(e.Scope, job, "failed") // At zero, so that an alert sees the first.
		v.ticks.WithLabelValues(e.Scope, job, "missed")
	case schedule.EventStarted:
		v.lateness.WithLabelValues(e.Scope, job).Observe(e.Duration.Seconds())
	case schedule.EventReturned:
		v.runs.WithLabelValues(e.Scope, job, outcome).Inc()
	case schedule.EventEnded:
		v.ticks.WithLabelValues(e.Scope, job, outcome).Inc()
	case schedule.EventMissed:
		v.ticks.WithLabelValues(e.Scope, job, "missed").Add(float64(e.Count))
	case schedule.EventStatus:
		for gauge, at := range map[*prometheus.GaugeVec]time.Time{v.lastSuccess: e.Status.LastSuccess, v.lastMissed: e.Status.LastMissed} {
			if !at.IsZero() {
				gauge.WithLabelValues(e.Scope, job).Set(float64(at.UnixMilli()) / 1000)
			}
		}
		v.paused.WithLabelValues(e.Scope, job).Set(map[bool]float64{true: 1}[e.Status.Paused])
	case schedule.EventStopped:
		v.due.DeleteLabelValues(e.Scope, job)
		v.paused.DeleteLabelValues(e.Scope, job)
	}
}
