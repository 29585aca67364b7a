package claim

import (
	"log/slog"
	"time"

	"github.com/onceward/onceward/internal/text"
)

// Outcome has the values of middleware.Outcome, which documents them.
type Outcome int

// The outcomes.
const (
	NotRun Outcome = iota
	Failed
	Handled
	Duplicate
	Unrecorded
)

// EventKind has the values of middleware.EventKind, which documents them.
type EventKind int

// The kinds of event.
const (
	EventOutcome EventKind = iota + 1
	EventStarted
	EventReturned
	EventStoreCall
	EventTakeover
	EventLeaseLost
)

// Event becomes a middleware.Event.
type Event struct {
	Kind     EventKind
	ID       string
	Outcome  Outcome
	Op       string
	Duration time.Duration
	Err      error
}

func (r *Run) observe(e Event) {
	if observer := r.claimer.cfg.Observer; observer != nil {
		e.ID = r.claim.ID
		observer(e)
	}
}

// stopwatch reads the clock only if somebody observes.
func (r *Run) stopwatch() time.Time {
	if r.claimer.cfg.Observer == nil {
		return time.Time{}
	}
	return time.Now()
}

func (r *Run) observeStore(op string, start time.Time, err error) {
	if r.claimer.cfg.Observer != nil {
		r.observe(Event{Kind: EventStoreCall, Op: op, Duration: time.Since(start), Err: err})
	}
}

// Log writes a line about the message to the guard's log. err may be nil.
func (r *Run) Log(level slog.Level, msg string, err error) {
	attrs := []slog.Attr{slog.String("scope", r.claim.Scope), slog.String("id", text.ID(r.claim.ID))}
	if err != nil {
		attrs = append(attrs, slog.String("error", err.Error()))
	}
	r.claimer.cfg.Logger.LogAttrs(r.caller, level, msg, attrs...)
}
