package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/turn"
	"github.com/onceward/onceward/middleware"
)

const (
	slowAfter         = time.Minute
	deadLetterTimeout = 30 * time.Second
)

// The pauses of a message that does not run.
var (
	waiting = backoff.Policy{Min: 20 * time.Millisecond, Max: time.Second}
	looking = backoff.Policy{Min: 250 * time.Millisecond, Max: 5 * time.Second}
)

// Step is the result of one Try.
type Step struct {
	// Reason is empty if the message is settled: acknowledge it.
	Reason adapters.Reason
	// Delay is the pause before the next Try.
	Delay time.Duration
	Err   error
}

// Settled reports that the message succeeded, was skipped or was dead-lettered.
func (s Step) Settled() bool { return s.Reason == "" }

// Job is one delivery of a message. One goroutine uses it at a time.
type Job[M any] struct {
	Msg M
	// Last says that the broker will not deliver it again, so that any failure
	// is dead-lettered.
	Last bool
	// Gate, if set, is called once the claim is held. If it reports false, the
	// claim is given back and the Step is Busy.
	Gate func() bool
	// Succeeded, if set, is called between the handler's success and the mark.
	Succeeded func()

	policy *Policy[M]
	id     string
	flaw   error // why there is no usable id
	opts   []middleware.Option
	waits  int
	unsent error  // the cause of a dead letter that is yet to be confirmed
	listed string // the position, once on the board
}

var noWait = []middleware.Option{middleware.WithWait(0)}

// NewJob reads the message's id and fingerprint.
func (p *Policy[M]) NewJob(m M) *Job[M] {
	j := &Job[M]{Msg: m, policy: p, opts: noWait}
	err := new(turn.Turn).Run(func() (err error) {
		if j.id, err = p.ID(m); err != nil {
			return err
		}
		if p.Fingerprint != nil {
			j.opts = []middleware.Option{noWait[0], middleware.WithFingerprint(p.Fingerprint(m))}
		}
		return check.Name(j.id)
	})
	if err != nil {
		j.flaw = fmt.Errorf("%w: %w", middleware.ErrInvalidID, err)
	}
	return j
}

// SameID reports whether two jobs are copies of one message.
func (j *Job[M]) SameID(other *Job[M]) bool { return j.id == other.id }

// Try takes the message as far as it goes without waiting. ctx is the handler's.
func (j *Job[M]) Try(ctx context.Context) Step {
	a := attempt[M]{Job: j, outer: ctx, id: j.id, flaw: j.flaw}
	var step Step
	if a.flaw == nil {
		step = a.do(j.opts)
	}
	if a.flaw != nil {
		// Its place serves as an id, so that an operator can skip it.
		a.id = "invalid/" + j.policy.Place(j.Msg)
		step = a.do(noWait)
	}
	if step.Settled() {
		if j.listed != "" || j.policy.lingering.Load() > 0 {
			j.policy.free(j.policy.Position(j.Msg))
			j.listed = ""
		}
	} else if ctx.Err() == nil && !a.gated {
		a.list(step)
	}
	return step
}

// Close says that the job has left this process.
func (j *Job[M]) Close() {
	if j.listed != "" {
		j.policy.free(j.listed)
	}
}

// Linger is Close for a message that the broker will deliver again within d. It
// stays on the board until then.
func (j *Job[M]) Linger(d time.Duration) {
	if j.listed != "" {
		j.policy.linger(j.listed, d)
	}
}

// attempt is one Try.
type attempt[M any] struct {
	*Job[M]
	outer context.Context
	id    string
	flaw  error

	history dedup.History
	gated   bool
	given   *Step // set once the message was given up
}

func (a *attempt[M]) do(opts []middleware.Option) Step {
	outcome, err := a.policy.Guard.Do(a.outer, a.id, a.run, opts...)
	switch {
	case err == nil:
		return Step{}
	case a.given != nil:
		return *a.given
	case outcome == middleware.Failed:
		step := Step{Reason: adapters.Failing, Delay: a.policy.retry.Delay(a.history.Failures), Err: err}
		if delay, later := middleware.IsLater(err); later {
			step.Reason, step.Delay = adapters.Postponed, max(delay, time.Millisecond)
		}
		if a.outer.Err() == nil {
			a.observe(adapters.EventRetry, step.Reason, err)
		}
		return step
	case errors.Is(err, middleware.ErrFingerprint):
		a.flaw = err
		return Step{}
	case a.gated, errors.Is(err, middleware.ErrBusy):
		return a.pause(adapters.Busy, waiting, nil)
	}
	return a.pause(adapters.Unavailable, waiting, err)
}

func (a *attempt[M]) pause(reason adapters.Reason, pace backoff.Policy, err error) Step {
	a.waits++
	return Step{Reason: reason, Delay: pace.Delay(a.waits - 1), Err: err}
}

// run is the guard's handler: the claim is held.
func (a *attempt[M]) run(ctx context.Context) error {
	t := turn.From(ctx)
	a.history = t.Claimed
	if a.Gate != nil && (!a.Gate() || ctx.Err() != nil) {
		a.gated = true
		return t.Decline()
	}
	if cause := a.doomed(); cause != nil {
		t.Declined, t.Next.Note = true, text.Note(cause)
		a.history.Attempts--
		a.giveUp(t, cause)
		return cause
	}

	err := a.invoke(ctx, t)
	if err == nil {
		if a.Succeeded != nil {
			a.Succeeded()
		}
		return nil
	}
	_, later := middleware.IsLater(err)
	if later || a.outer.Err() != nil || errors.Is(context.Cause(ctx), middleware.ErrLeaseLost) {
		return err // Not the message's fault.
	}
	if middleware.IsPermanent(err) || a.policy.DeadLetter != nil && (a.Last || a.spent(1)) {
		a.history.Interrupted = t.Next.Interrupted || ctx.Err() != nil
		a.giveUp(t, err)
	}
	return err
}

func (a *attempt[M]) invoke(ctx context.Context, t *turn.Turn) error {
	listed := make(chan struct{})
	slow := time.AfterFunc(slowAfter, func() {
		a.list(Step{Reason: adapters.Slow})
		close(listed)
	})
	err := t.Run(func() error { return a.policy.Handle(ctx, a.Msg) })
	if !slow.Stop() {
		<-listed
	}
	return err
}

// doomed returns why the handler must not run, or nil.
func (a *attempt[M]) doomed() error {
	h := a.history
	switch {
	case a.flaw != nil:
		return a.flaw
	case a.unsent != nil && h.Failures > 0: // Without any, the record was forgotten.
		return a.unsent
	case !h.Permanent && (a.policy.DeadLetter == nil || !a.spent(0)):
		return nil
	case h.Note == "":
		return fmt.Errorf("%d holders died or hung while running it", h.Takeovers)
	}
	return errors.New(h.Note)
}

// spent reports whether MaxAttempts is reached with some more failures. A
// takeover counts, since the message may be what kills its holders.
func (a *attempt[M]) spent(more int) bool {
	return a.history.Failures+a.history.Takeovers+more >= a.policy.MaxAttempts
}

// giveUp dead-letters the message, or holds it.
func (a *attempt[M]) giveUp(t *turn.Turn, cause error) {
	p := a.policy
	if p.DeadLetter == nil {
		a.given = new(a.pause(adapters.Held, looking, cause))
		return
	}
	if t.Tx != nil {
		t.Tx.Close() // The destination may be a table that this transaction locks.
	}
	ctx, cancel := context.WithTimeout(a.outer, deadLetterTimeout)
	defer cancel()
	failure := adapters.Failure{
		Scope: p.scope, Position: p.Position(a.Msg), ID: a.id,
		Attempts: a.history.Attempts, Interrupted: a.history.Interrupted, Err: cause,
	}
	err := new(turn.Turn).Run(func() error { return p.DeadLetter(ctx, a.Msg, failure) })
	a.observe(adapters.EventDeadLetter, "", err)
	if err != nil {
		a.unsent = cause
		a.given = new(a.pause(adapters.Undeliverable, looking, fmt.Errorf("sending the dead letter: %w (it failed with: %w)", err, cause)))
		return
	}
	p.logDeadLetter(failure)
	// The counts start again, so that the message runs if it is sent back.
	t.Excused, t.Next.Failures, t.Next.Takeovers, t.Next.Permanent = true, 0, 0, false
	a.given = &Step{}
}

func (a *attempt[M]) list(step Step) {
	a.listed = a.policy.Position(a.Msg)
	a.policy.put(adapters.Stuck{Position: a.listed, ID: a.id, Reason: step.Reason, Err: step.Err})
}

func (a *attempt[M]) observe(kind adapters.EventKind, reason adapters.Reason, err error) {
	if a.policy.observer != nil {
		a.policy.observe(kind, adapters.Stuck{Position: a.policy.Position(a.Msg), ID: a.id, Reason: reason, Err: err})
	}
}
