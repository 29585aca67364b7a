package claim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/lock"
)

// lostLease returns why a member's claim can no longer be trusted, or nil.
func (b *Batch) lostLease() error {
	_ = b.watchdog.Err() // It reads the clock, and calls Lost.
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lost
}

// batchLease is a Batch as its watchdog sees it.
type batchLease Batch

// Renew cancels the handler if any claim is lost, and goes on renewing the others.
func (l *batchLease) Renew(ctx context.Context) (time.Duration, error) {
	b := (*Batch)(l)
	b.mu.Lock()
	claims := b.renewing
	b.mu.Unlock()
	if len(claims) == 0 {
		return b.claimer.cfg.Lease, nil
	}
	start := time.Now()
	renewals, errs := b.store.RenewBatch(ctx, claims)
	var (
		lease   time.Duration
		failure error
		gone    = map[string]bool{}
	)
	for k, err := range errs {
		switch {
		case errors.Is(err, lock.ErrLeaseLost):
			gone[claims[k].ID] = true
		case err != nil:
			failure = err
		case lease == 0 || renewals[k].Lease < lease:
			lease = renewals[k].Lease
		}
	}
	if !b.settling.Load() {
		b.claimer.observeStore(claims[0].ID, "renew", start, failure)
	}
	// One that was abandoned while this call was under way is no loss.
	if lost := b.stopRenewing(gone); len(lost) > 0 {
		l.lose(lost[0], fmt.Errorf("%w: the claim on %q has passed to another holder", lock.ErrLeaseLost, lost[0]))
	}
	return cmp.Or(lease, b.claimer.cfg.Lease), failure
}

// stopRenewing returns those of the ids that were being renewed.
func (b *Batch) stopRenewing(ids map[string]bool) (stopped []string) {
	if len(ids) == 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.renewing = slices.DeleteFunc(slices.Clone(b.renewing), func(c dedup.Claim) bool {
		if ids[c.ID] {
			stopped = append(stopped, c.ID)
		}
		return ids[c.ID]
	})
	return stopped
}

func (l *batchLease) Lost(cause error) { l.lose(l.Members[l.byID[0]].ID, cause) }

func (l *batchLease) lose(id string, cause error) {
	b := (*Batch)(l)
	b.mu.Lock()
	first, n := b.lost == nil, len(b.renewing)
	if first {
		b.lost = cause
	}
	b.mu.Unlock()
	if b.cancel(cause); first && !b.settling.Load() {
		b.log(slog.LevelWarn, logLeaseLost, id, n, cause)
		b.claimer.observe(id, Event{Kind: EventLeaseLost, Err: cause})
	}
}
