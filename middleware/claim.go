package middleware

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/internal/identity"
	"github.com/onceward/onceward/internal/keyqueue"
	"github.com/onceward/onceward/internal/watchdog"
	"github.com/onceward/onceward/lock"
)

// storePause paces the calls that wait for a holder, or for the store.
var storePause = backoff.Policy{Min: 10 * time.Millisecond, Max: time.Second}

// acquire claims until the answer is Acquired or Duplicate, or it is time to
// give up. It also returns when the last claim was sent.
func (c *call) acquire(ctx context.Context, lead *keyqueue.Lead[news], giveUp time.Time) (dedup.Answer, time.Time, error) {
	for try := 0; ; try++ {
		c.claim.Owner = c.guard.doubts.owner(c.claim.ID)
		sent := time.Now()
		answer, err := c.tryClaim(ctx, sent)
		if err != nil {
			c.guard.doubts.remember(c.claim.ID, c.claim.Owner)
			return answer, sent, unavailable(ctx, err)
		}
		if answer.Verdict == dedup.Duplicate {
			return answer, sent, nil
		}
		lead.Taken()
		if answer.Verdict == dedup.Acquired {
			return answer, sent, nil
		}
		left := time.Until(giveUp)
		if left <= 0 {
			return answer, sent, ErrBusy
		}
		if !ctxutil.Sleep(ctx, min(left, storePause.Delay(try))) {
			return answer, sent, ctx.Err()
		}
	}
}

func (c *call) tryClaim(ctx context.Context, sent time.Time) (dedup.Answer, error) {
	callCtx := ctxutil.LazyDeadline(ctx, sent.Add(c.guard.cfg.StoreTimeout))
	answer, err := c.guard.store.Claim(callCtx, c.claim)
	callCtx.Cancel()
	switch {
	case err != nil:
		if ctx.Err() != nil {
			err = ctx.Err()
		}
	case answer.Verdict == dedup.Acquired:
		if time.Until(watchdog.Deadline(sent, answer.Lease)) <= 0 {
			err = fmt.Errorf("the claim was confirmed after its lease of %v had run out", answer.Lease)
		}
	case answer.Verdict != dedup.Busy && answer.Verdict != dedup.Duplicate:
		err = fmt.Errorf("the store answered with the unknown verdict %d", answer.Verdict)
	}
	c.observeStore("claim", sent, err)
	return answer, err
}

// unavailable gives a store's error one meaning. ctx is the caller's context.
func unavailable(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, ErrUnavailable), errors.Is(err, lock.ErrInvalid):
		return err
	}
	return fmt.Errorf("store %w: %w", ErrUnavailable, err)
}

// maxDoubts bounds the doubts of one guard. Beyond it the older ones are
// dropped, and their messages may wait out a lease.
const maxDoubts = 16384

// doubts remembers the owners of claims that ended in an error, and so may or
// may not be stored. The next claim of the id goes out under the same owner. If
// the first was stored it is simply acquired, where a new owner would wait out
// the lease and then announce a rerun of something that never ran.
type doubts struct {
	mu     sync.Mutex
	owners map[string]string
}

func (d *doubts) remember(id, owner string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.owners == nil || len(d.owners) >= maxDoubts {
		d.owners = map[string]string{}
	}
	d.owners[id] = owner
}

// owner returns the token for the next claim of id.
func (d *doubts) owner(id string) string {
	d.mu.Lock()
	owner, ok := d.owners[id]
	delete(d.owners, id)
	d.mu.Unlock()
	if ok {
		return owner
	}
	return identity.Owner()
}
