package lock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/internal/identity"
	"github.com/onceward/onceward/internal/keyqueue"
	"github.com/onceward/onceward/internal/watchdog"
	"github.com/onceward/onceward/lock/internal/transient"
)

var (
	// polling paces the tries on a backend that cannot notify waiters of a release.
	polling = backoff.Policy{Min: 4 * time.Millisecond, Max: 500 * time.Millisecond}
	// recheck paces them on one that can, for expiries and lost notifications.
	recheck = backoff.Policy{Min: 100 * time.Millisecond, Max: time.Second}
)

// withdrawWait is how long a caller that gives up waits for its clean-up.
const withdrawWait = 100 * time.Millisecond

// contend queues in this process, and then at the backend.
func (l *Locker) contend(ctx context.Context, name string, o options) (lease *Lease, err error) {
	start, maxWait := time.Now(), keyqueue.Forever
	if o.bounded {
		maxWait = o.wait
	}
	l.observe(Event{Kind: EventAcquiring, Name: name})
	defer func() {
		l.observe(Event{Kind: EventAcquired, Name: name, Duration: time.Since(start), Waits: maxWait != 0, Err: err})
	}()

	lead, outage, err := l.local.Enter(ctx, name, maxWait)
	switch {
	case errors.Is(err, keyqueue.ErrTaken):
		return nil, ErrBusy
	case err != nil:
		return nil, err
	case outage != nil:
		return nil, *outage
	}

	_, notifies := l.backend.(Waiter)
	req := Request{Name: name, Owner: identity.Owner(), Holder: l.cfg.Holder, Lease: o.lease, Queue: notifies && maxWait != 0}
	if o.indefinite {
		req.Holder = markIndefinite(req.Holder)
	}
	for try := 0; ; try++ {
		sent := time.Now()
		var grant Grant
		if grant, err = l.try(ctx, req, sent); err == nil {
			lead.Taken()
			return l.startHold(ctx, req, grant, sent, lead, o), nil
		}
		busy := errors.Is(err, ErrBusy)
		if !busy && !errors.Is(err, transient.Err) {
			break
		}
		lead.Taken()
		pause := polling.Delay(try)
		if notifies {
			pause = recheck.Delay(try)
		}
		if o.bounded {
			pause = min(pause, o.wait-time.Since(start))
		}
		if pause <= 0 {
			break
		}
		if busy {
			l.await(ctx, req, pause)
		} else {
			ctxutil.Sleep(ctx, pause) // The lock may be free, so a Waiter would return at once.
		}
		if ctx.Err() != nil {
			err = ctx.Err()
			break
		}
	}

	if req.Queue || !isAnswer(err) {
		l.withdraw(ctx, req)
	}
	if errors.Is(err, ErrUnavailable) && !errors.Is(err, transient.Err) {
		outage = new(err)
	}
	lead.Leave(outage)
	return nil, err
}

func (l *Locker) try(ctx context.Context, req Request, sent time.Time) (Grant, error) {
	callCtx, cancel := context.WithTimeout(ctx, l.cfg.CallTimeout)
	defer cancel()
	grant, err := l.backend.Acquire(callCtx, req)
	if err == nil && !time.Now().Before(watchdog.Deadline(sent, grant.Lease)) {
		err = fmt.Errorf("the lock was confirmed after its lease of %v had run out", grant.Lease)
	}
	return grant, classify(ctx, err)
}

// await returns after pause, or sooner if the backend notifies it of a release.
func (l *Locker) await(ctx context.Context, req Request, pause time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, pause)
	defer cancel()
	if waiter, ok := l.backend.(Waiter); !ok || waiter.Wait(ctx, req) != nil {
		<-ctx.Done()
	}
}

// withdraw removes what a failed Acquire may have left: a place in the queue, or
// a lock whose confirmation never came. If it fails, the lease ends both.
func (l *Locker) withdraw(ctx context.Context, req Request) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.cfg.CallTimeout)
	go func() {
		defer cancel()
		_ = l.backend.Release(ctx, req)
	}()
	ctxutil.Sleep(ctx, withdrawWait)
}
