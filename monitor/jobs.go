package monitor

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/schedule"
)

// The label of a job is "name", since Prometheus sets "job" itself.
type jobMetrics struct {
	runs, ticks      *prometheus.CounterVec
	lateness         *prometheus.HistogramVec
	lastSuccess, due *prometheus.GaugeVec
}

func newJobMetrics(s *set) *jobMetrics {
	return &jobMetrics{
		runs:        s.counter("job_runs_total", "Runs of jobs, steps and shards on this instance.", "scope", "name", "result"),
		ticks:       s.counter("job_ticks_total", "Ticks that this instance saw end, whoever ran them.", "scope", "name", "result"),
		lateness:    s.histogram("job_lateness_seconds", "Time from a tick to the start of a run.", "scope", "name"),
		lastSuccess: s.gauge("job_last_success_timestamp_seconds", "When this instance last saw a tick succeed.", "scope", "name"),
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
	case schedule.EventStarted:
		v.lateness.WithLabelValues(e.Scope, job).Observe(e.Duration.Seconds())
	case schedule.EventReturned:
		v.runs.WithLabelValues(e.Scope, job, outcome).Inc()
	case schedule.EventEnded:
		v.ticks.WithLabelValues(e.Scope, job, outcome).Inc()
		if e.Err == nil {
			v.lastSuccess.WithLabelValues(e.Scope, job).SetToCurrentTime()
		}
	case schedule.EventStopped:
		v.due.DeleteLabelValues(e.Scope, job)
	}
}
