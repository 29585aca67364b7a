package claim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/internal/identity"
	"github.com/onceward/onceward/internal/watchdog"
	"github.com/onceward/onceward/lock"
)

// storePause paces the calls that wait for a holder, or for the store.
var storePause = backoff.Policy{Min: 10 * time.Millisecond, Max: time.Second}

// errCancelledInFlight says that the caller left while a claim was on its way,
// so that it may or may not be stored.
var errCancelledInFlight = errors.New("cancelled during a claim")

// acquire claims until the answer is Acquired or Duplicate, or it is time to
// give up. It also returns when the last claim was sent.
func (r *Run) acquire(giveUp time.Time) (dedup.Answer, time.Time, error) {
	ctx := r.caller
	if r.opts.Supervised {
		ctx = context.WithoutCancel(ctx)
	}
	for try := 0; ; try++ {
		if err := r.chooseOwner(ctx); err != nil {
			return dedup.Answer{}, time.Time{}, unavailable(ctx, err)
		}
		answer, sent, err := r.send(ctx, r.claim)
		switch {
		case err != nil && ctx.Err() != nil:
			return answer, sent, errCancelledInFlight
		case err != nil:
			r.remember(unconfirmed{owner: r.claim.Owner})
			return answer, sent, unavailable(ctx, err)
		case answer.Verdict == dedup.Duplicate:
			return answer, sent, nil
		}
		r.lead.Taken()
		left := time.Until(giveUp)
		switch {
		case answer.Verdict == dedup.Acquired:
			return answer, sent, nil
		case answer.Backoff > 0, left <= 0:
			return answer, sent, busy(&answer)
		case !ctxutil.Sleep(r.caller, min(left, storePause.Delay(try))):
			return answer, sent, r.caller.Err()
		}
	}
}

func busy(answer *dedup.Answer) error {
	if answer.Backoff > 0 {
		return &BackoffError{Left: answer.Backoff, History: answer.History}
	}
	return lock.ErrBusy
}

// chooseOwner sets the token for the next claim, after dealing with an earlier
// write for the id that the store did not confirm.
func (r *Run) chooseOwner(ctx context.Context) error {
	earlier := r.claimer.unconfirmed.take(r.claim.ID)
	if earlier.owner != "" {
		r.claim.Owner = earlier.owner
		return nil
	}
	if earlier.release != nil {
		err := r.call(ctx, "release", r.claimer.cfg.StoreTimeout, func(ctx context.Context) error {
			return r.claimer.store.Release(ctx, earlier.releaseAgain())
		})
		if err != nil {
			r.remember(earlier)
			return err
		}
	}
	r.claim.Owner = identity.Owner()
	return nil
}

func (r *Run) remember(write unconfirmed) {
	r.claimer.unconfirmed.put(r.claim.ID, write, r.opts.Pinned)
}

// send makes one claim. An answer that cannot be acted on is an error.
func (r *Run) send(ctx context.Context, claim dedup.Claim) (answer dedup.Answer, sent time.Time, err error) {
	sent = time.Now()
	callCtx := ctxutil.LazyDeadline(ctx, sent.Add(r.claimer.cfg.StoreTimeout))
	answer, err = r.claimer.store.Claim(callCtx, claim)
	callCtx.Cancel()
	if err == nil {
		err = checkAnswer(&answer, time.Since(sent))
	} else if ctx.Err() != nil {
		err = ctx.Err()
	}
	r.observeStore("claim", sent, err)
	return answer, sent, err
}

// checkAnswer refuses an answer that cannot be acted on, given how long it took.
func checkAnswer(answer *dedup.Answer, took time.Duration) error {
	switch {
	case answer.Verdict == dedup.Acquired && took >= watchdog.Trusted(answer.Lease):
		return fmt.Errorf("the claim was confirmed after its lease of %v had run out", answer.Lease)
	case answer.Verdict < dedup.Acquired || answer.Verdict > dedup.Duplicate:
		return fmt.Errorf("the store answered with the unknown verdict %d", answer.Verdict)
	}
	return nil
}

// abandonWait is how long a cancelled caller waits for abandonInFlight, so that
// a process which exits next leaves no claim behind in a healthy store.
const abandonWait = 100 * time.Millisecond

// abandonInFlight repeats a claim whose caller has left, to learn whether it was
// stored, and gives it back. Otherwise the message would wait out the lease, and
// then be told of an earlier run that never began. The work goes on in the
// background for at most twice the StoreTimeout.
func (r *Run) abandonInFlight() {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer r.leave()
		detached := context.WithoutCancel(r.caller)
		answer, sent, err := r.send(detached, r.claim)
		if err != nil {
			r.remember(unconfirmed{owner: r.claim.Owner})
			_ = r.share(r.named(unavailable(detached, err)))
		} else if answer.Verdict == dedup.Acquired {
			r.hold(answer, sent)
			r.Abandon()
		}
	}()
	if errors.Is(r.caller.Err(), context.Canceled) { // After a deadline there is no time to spare.
		select {
		case <-done:
		case <-time.After(abandonWait):
		}
	}
}

// unavailable gives a store's error one meaning. ctx is the one that the call had.
func unavailable(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, lock.ErrUnavailable), errors.Is(err, lock.ErrInvalid):
		return err
	}
	return fmt.Errorf("store %w: %w", lock.ErrUnavailable, err)
}
