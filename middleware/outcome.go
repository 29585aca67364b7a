package middleware

import (
	"context"
	"strconv"

	"github.com/onceward/onceward/internal/claim"
)

// Outcome says what Do did.
type Outcome int

const (
	// NotRun says that the handler did not start. Do not acknowledge.
	NotRun Outcome = iota
	// Failed says that it ran and failed. Do not acknowledge.
	Failed
	// Handled says that it succeeded and the message is marked.
	Handled
	// Duplicate says that the message had succeeded before.
	Duplicate
	// Unrecorded says that it succeeded, and that the mark could not be written
	// in time. Acknowledge. A later copy runs with Attempt.Interrupted set.
	Unrecorded
)

// String returns "not_run", "failed", "handled", "duplicate" or "unrecorded".
func (o Outcome) String() string {
	names := [...]string{"not_run", "failed", "handled", "duplicate", "unrecorded"}
	if o < 0 || int(o) >= len(names) {
		return "Outcome(" + strconv.Itoa(int(o)) + ")"
	}
	return names[o]
}

// Attempt tells a handler about the earlier runs of its message.
type Attempt struct {
	// ID is the message's id. It is the same for every run, so it suits as an
	// idempotency key for other services.
	ID string
	// Number counts the runs from 1, across all instances.
	Number int
	// Interrupted says that an earlier run died, panicked, was cancelled or
	// returned Uncertain, so its effect may have happened. Look before repeating it.
	Interrupted bool
	// Failures counts the earlier runs that failed through the message's own
	// fault. It leaves out those that returned Later, lost their lease, were
	// cancelled by their caller, or met an outage or a conflict in the inbox.
	Failures int
	// Takeovers counts the earlier claims that ran out without a release.
	Takeovers int
}

// AttemptFrom returns the attempt of the handler that was given ctx. Outside a
// handler it returns the zero Attempt.
func AttemptFrom(ctx context.Context) Attempt {
	id, h := claim.AttemptFrom(ctx)
	return Attempt{ID: id, Number: h.Attempts, Interrupted: h.Interrupted, Failures: h.Failures, Takeovers: h.Takeovers}
}
