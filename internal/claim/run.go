package claim

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/internal/keyqueue"
	"github.com/onceward/onceward/internal/watchdog"
)

// Run is an acquired claim. Its owner ends it with a Succeed that returns no
// error, or with Fail, Abandon or Release. One goroutine uses it at a time.
type Run struct {
	claimer *Claimer
	caller  context.Context
	opts    Options
	claim   dedup.Claim
	history dedup.History // as acquired, so with this attempt in it

	lead   *keyqueue.Lead[sharedResult] // nil once the copies in this process may go on
	shared *sharedResult                // what they are then told

	watchdog watchdog.Watchdog
	ctx      handlerContext
	cancel   context.CancelCauseFunc
	// settling silences the watchdog's reports: the mark or the release is under
	// way, and makes a renewal fail.
	settling atomic.Bool

	tx     dedup.Transaction // nil unless the store offers one
	result []byte
	handlerClock
	commitFailed bool
	soleSuspect  atomic.Bool
}

func (c *Claimer) newRun(ctx context.Context, id string, opts Options) *Run {
	return &Run{claimer: c, caller: ctx, opts: opts, claim: dedup.Claim{
		Key: dedup.Key{Scope: c.cfg.Scope, ID: id}, Holder: c.cfg.Holder,
		Lease: c.cfg.Lease, Retention: opts.Retention, RespectBackoff: opts.Supervised, Fingerprint: string(opts.Fingerprint),
	}}
}

// hold starts renewing a claim that was sent at the given time.
func (r *Run) hold(answer dedup.Answer, sent time.Time) {
	r.history = answer.History
	r.history.Interrupted = r.history.Interrupted || r.opts.Interrupted
	r.ctx.owner = r
	r.ctx.Context, r.cancel = context.WithCancelCause(r.caller)
	r.watchdog.Start((*leaseHolder)(r), sent, answer.Lease, 0)
	if answer.TookOver {
		r.Log(slog.LevelWarn, logTakeover, nil)
		r.observe(Event{Kind: EventTakeover})
	}
}

// History returns the record's history as acquired. It includes this attempt.
func (r *Run) History() dedup.History { return r.history }

// Start returns the handler's context. Options.Timeout counts from here.
//
// After an error the handler must not run, and the claim has been abandoned. The
// error wraps ErrSuspect, lock.ErrUnavailable, lock.ErrInvalid or the context's.
func (r *Run) Start() (context.Context, error) {
	if err := r.prepare(); err != nil {
		r.Abandon()
		err = r.named(err)
		r.observe(Event{Kind: EventOutcome, Outcome: NotRun, Err: err})
		return nil, err
	}
	var ctx context.Context = &r.ctx
	if r.tx != nil {
		ctx = r.tx.Bind(ctx)
	}
	r.observe(Event{Kind: EventStarted})
	return r.start(ctx, r.opts.Timeout, r.claimer), nil
}

func (r *Run) prepare() error {
	if r.isSuspect() && r.caller.Err() == nil {
		if err := r.becomeSoleSuspect(); err != nil {
			return err
		}
	}
	if transactor, ok := r.claimer.store.(dedup.Transactor); ok {
		ctx := ctxutil.LazyDeadline(r.caller, time.Now().Add(r.claimer.cfg.StoreTimeout))
		defer ctx.Cancel()
		tx, err := transactor.Prepare(ctx, r.claim)
		if err != nil {
			return unavailable(r.caller, err)
		}
		r.tx = tx
	}
	if lost := r.watchdog.Err(); lost != nil {
		return unavailable(r.caller, lost)
	}
	return r.caller.Err()
}

// returned notes that the handler has ended, unless that is known already.
func (r *Run) returned(err error) {
	if !r.running {
		return
	}
	r.settling.Store(true)
	r.observe(returnedEvent(r.stop(r.claimer), err))
}

// leave stops the renewals and lets the copies in this process go on. It may be
// called again.
func (r *Run) leave() {
	if r.lead == nil {
		return
	}
	if r.cancel != nil {
		r.watchdog.Stop()
		r.cancel(nil)
		r.stopBeingSoleSuspect()
	}
	r.closeTx()
	r.lead.Leave(r.shared)
	r.lead = nil
}

func (r *Run) closeTx() {
	if r.tx != nil {
		r.tx.Close()
		r.tx = nil
	}
}

func (r *Run) attempt() (dedup.Key, dedup.History) { return r.claim.Key, r.history }

func (r *Run) attemptAt(index int) (dedup.Key, dedup.History) {
	if index != 0 {
		return dedup.Key{}, dedup.History{}
	}
	return r.attempt()
}

// leaseHolder is a Run as its watchdog sees it.
type leaseHolder Run

func (h *leaseHolder) Renew(ctx context.Context) (time.Duration, error) {
	r := (*Run)(h)
	start := r.claimer.stopwatch()
	renewal, err := r.claimer.store.Renew(ctx, r.claim)
	if !r.settling.Load() {
		r.observeStore("renew", start, err)
	}
	return renewal.Lease, err
}

func (h *leaseHolder) Lost(cause error) {
	r := (*Run)(h)
	r.cancel(cause)
	if r.soleSuspect.Load() { // A handler that ignores this must not keep the other suspects out for good.
		time.AfterFunc(r.claim.Lease, r.stopBeingSoleSuspect)
	}
	if !r.settling.Load() {
		r.Log(slog.LevelWarn, logLeaseLost, cause)
		r.observe(Event{Kind: EventLeaseLost, Err: cause})
	}
}
