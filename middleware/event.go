package middleware

import "time"

// EventKind says what an Event reports. Observers ignore kinds they do not know.
type EventKind int

const (
	// EventOutcome ends every call of Do that does not panic.
	EventOutcome EventKind = iota + 1
	// EventStarted comes before the handler.
	EventStarted
	// EventReturned comes after it, also after a panic. Its Outcome is Handled or
	// Failed, or NotRun if an adapter or a scheduler only looked at the record.
	EventReturned
	// EventStoreCall reports one call to the store.
	EventStoreCall
	// EventTakeover reports that a claim which had run out was taken over.
	EventTakeover
	// EventLeaseLost reports that a handler was cancelled with ErrLeaseLost.
	EventLeaseLost
)

// Event is what Config.Observer gets.
type Event struct {
	Kind  EventKind
	Scope string
	// ID is unbounded in number. Keep it out of metric labels.
	ID      string
	Outcome Outcome
	// Op, for EventStoreCall, is "claim", "renew", "complete", "commit" or "release".
	Op string
	// Duration is that of the handler or the store call.
	Duration time.Duration
	Err      error
}

func (c *call) observe(e Event) {
	if observer := c.guard.cfg.Observer; observer != nil {
		e.Scope, e.ID = c.claim.Scope, c.claim.ID
		observer(e)
	}
}

// stopwatch reads the clock only if somebody observes.
func (c *call) stopwatch() time.Time {
	if c.guard.cfg.Observer == nil {
		return time.Time{}
	}
	return time.Now()
}

func (c *call) observeStore(op string, start time.Time, err error) {
	if c.guard.cfg.Observer != nil {
		c.observe(Event{Kind: EventStoreCall, Op: op, Duration: time.Since(start), Err: err})
	}
}
