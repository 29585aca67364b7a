package sim

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/middleware"
)

// run is one call of the handler, as the ledger has it.
type run struct {
	attempt middleware.Attempt

	// The fields below are set when the handler ends.
	err       error // errAborted if it did not return
	timedOut  bool  // its context had passed a deadline
	cancelled error // the cause, if its context had ended in another way
}

var errAborted = errors.New("the handler panicked or ended its goroutine")

// handle is the handler of both adapters.
func (in *instance) handle(ctx context.Context, r *record) error {
	w := in.world
	this := &run{attempt: middleware.AttemptFrom(ctx), err: errAborted}
	if !in.log(event{what: started, message: r.message, record: r, run: this}) {
		return errGone
	}
	w.count(r.kind.name)
	if this.attempt.Takeovers >= suspectAfter {
		w.count(countSuspectRuns)
	}
	w.mu.Lock()
	earlier := w.runs[r.id]
	w.runs[r.id]++
	w.mu.Unlock()

	defer func() {
		if cause := context.Cause(ctx); errors.Is(cause, context.DeadlineExceeded) || errors.Is(ctx.Err(), context.DeadlineExceeded) {
			this.timedOut = true
		} else {
			this.cancelled = cause
		}
		in.log(event{what: ended, message: r.message, record: r, run: this})
	}()
	if tx, ok := ctx.Value(transactionKey{}).(*transaction); ok {
		tx.write(this)
	}
	this.err = r.kind.handle(&handling{instance: in, ctx: ctx, earlierRuns: earlier})
	return this.err
}

// deadLetter is the dead-letter destination of both adapters.
func (in *instance) deadLetter(ctx context.Context, r *record) error {
	w := in.world
	if !in.log(event{what: givenUp, message: r.message, record: r}) {
		return errGone
	}
	defer in.awaitResume()
	time.Sleep(w.between(time.Millisecond, 20*time.Millisecond))
	switch {
	case in.suffers(deadLetterFails):
		w.count(string(deadLetterFails))
		return errors.New("the destination is down")
	case in.suffers(deadLetterHangs):
		w.count(string(deadLetterHangs))
		<-ctx.Done()
		return ctx.Err()
	case !in.log(event{what: deadLettered, message: r.message, record: r}):
		return errGone
	}
	w.count(countDeadLetters)
	return nil
}

// receive writes down a delivery.
func (in *instance) receive(r *record) {
	if !in.log(event{what: delivered, message: r.message, record: r}) {
		return
	}
	in.world.count(countDeliveries)
	if in.world.defects.acknowledgeOnDelivery {
		in.log(event{what: acknowledged, message: r.message, record: r})
	}
}
