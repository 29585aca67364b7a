package claim

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/internal/identity"
	"github.com/onceward/onceward/internal/keyqueue"
	"github.com/onceward/onceward/internal/storewrap"
	"github.com/onceward/onceward/lock"
)

// ClaimBatch claims the members together, and takes the slice over. Each is then
// Held, or a copy, or has what Claim would have returned in its Outcome and Err.
//
// It waits for no busy message, and always for the store's answer, even if ctx ends
// on the way. The owner must Close the Batch.
func (c *Claimer) ClaimBatch(ctx context.Context, members []Member, opts Options) *Batch {
	b := &Batch{Members: members, claimer: c, store: storewrap.AsBatch(c.store), caller: ctx, opts: opts}
	b.lineUp()
	if asking := b.chooseOwners(); len(asking) > 0 {
		b.acquire(asking)
	}
	return b
}

// lineUp sets byID to the members that lead their copies in this process. It may
// wait for the store's answer to another leader. Since every batch lines up in the
// order of the ids, and before it holds any claim, two cannot wait for each other.
func (b *Batch) lineUp() {
	order := make([]int, len(b.Members))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		if byID := strings.Compare(b.Members[i].ID, b.Members[j].ID); byID != 0 {
			return byID
		}
		return cmp.Compare(i, j)
	})
	refusal := b.opts.refusal(b.caller)
	b.byID = order[:0]
	for k, first := 0, -1; k < len(order); k++ {
		i := order[k]
		m := &b.Members[i]
		if first >= 0 && m.ID == b.Members[first].ID {
			if m.CopyOf = first; differ(string(m.Fingerprint), string(b.Members[first].Fingerprint)) {
				m.CopyOf = -1
				b.end(m, NotRun, b.named(m, lock.ErrBusy))
			}
			continue
		}
		first, m.CopyOf = i, -1
		if err := b.claimer.checkID(m.ID); err != nil {
			b.end(m, NotRun, err)
		} else if refusal != nil {
			b.end(m, NotRun, b.named(m, refusal))
		} else if b.enter(m) {
			b.byID = append(b.byID, i)
		}
	}
}

func (b *Batch) enter(m *Member) (leads bool) {
	lead, shared, err := b.claimer.copies.Enter(b.caller, m.ID, 0)
	switch {
	case errors.Is(err, keyqueue.ErrTaken):
		b.end(m, NotRun, b.named(m, lock.ErrBusy))
	case err != nil:
		b.end(m, NotRun, b.named(m, err))
	case shared != nil && shared.err != nil:
		b.end(m, NotRun, shared.err)
	case shared != nil:
		b.duplicate(m, shared.kept)
	}
	m.lead = lead
	return lead != nil
}

func (b *Batch) duplicate(m *Member, kept dedup.Kept) {
	m.leave(&sharedResult{kept: kept})
	if differ(string(m.Fingerprint), string(kept.Fingerprint)) {
		b.end(m, NotRun, Permanent(b.named(m, errDoneWithOtherPayload)))
	} else {
		b.end(m, Duplicate, nil)
	}
}

func (b *Batch) unavailable(m *Member, err error) {
	err = b.named(m, unavailable(context.Background(), err))
	m.leave(&sharedResult{err: err})
	b.end(m, NotRun, err)
}

// chooseOwners is Run.chooseOwner for all members. It returns those that can be claimed.
func (b *Batch) chooseOwners() (asking []int) {
	var (
		waiting  []int
		writes   []unconfirmed
		releases []dedup.Release
	)
	for _, i := range b.byID {
		m := &b.Members[i]
		earlier := b.claimer.unconfirmed.take(m.ID)
		if m.owner = earlier.owner; m.owner == "" {
			m.owner = identity.Owner()
		}
		if earlier.release != nil {
			waiting, writes, releases = append(waiting, i), append(writes, earlier), append(releases, earlier.releaseAgain())
		}
	}
	if len(releases) == 0 {
		return b.byID
	}
	for k, err := range b.call("release", releases[0].ID, b.claimer.cfg.StoreTimeout, func(ctx context.Context) []error {
		return b.store.ReleaseBatch(ctx, releases)
	}) {
		if m := &b.Members[waiting[k]]; err != nil {
			b.claimer.unconfirmed.put(m.ID, writes[k], b.opts.Pinned)
			b.unavailable(m, err)
		}
	}
	return slices.DeleteFunc(slices.Clone(b.byID), func(i int) bool { return b.Members[i].lead == nil })
}

func (b *Batch) acquire(asking []int) {
	claims, sent := b.claimsOf(asking), time.Now()
	var answers []dedup.Answer
	errs := b.call("claim", claims[0].ID, b.claimer.cfg.StoreTimeout, func(ctx context.Context) (errs []error) {
		answers, errs = b.store.ClaimBatch(ctx, claims)
		return errs
	})

	var (
		lease             time.Duration
		takenOver, others []int
		acquired, took    = claims[:0], time.Since(sent)
	)
	for k, i := range asking {
		m, answer := &b.Members[i], &answers[k]
		if err := cmp.Or(errs[k], checkAnswer(answer, took)); err != nil {
			b.claimer.unconfirmed.put(m.ID, unconfirmed{owner: m.owner}, b.opts.Pinned)
			b.unavailable(m, err)
			continue
		} else if answer.Verdict == dedup.Duplicate {
			b.duplicate(m, answer.Kept)
			continue
		}
		m.lead.Taken()
		if answer.Verdict == dedup.Busy {
			m.leave(nil)
			b.end(m, NotRun, b.named(m, busy(answer)))
			continue
		}
		m.held, m.History = true, answer.History
		m.History.Interrupted = m.History.Interrupted || m.Interrupted
		acquired, lease = append(acquired, claims[k]), min(cmp.Or(lease, answer.Lease), answer.Lease)
		if answer.TookOver {
			takenOver = append(takenOver, i)
		}
		if m.History.Interrupted && differ(string(m.Fingerprint), m.History.Fingerprint) {
			others = append(others, i)
		}
	}
	if len(acquired) == 0 {
		return
	}

	b.renewing = acquired
	b.live, b.cancel = context.WithCancelCause(b.caller)
	b.watchdog.Start((*batchLease)(b), sent, lease, 0)
	if len(takenOver) > 0 {
		b.log(slog.LevelWarn, logTakeover, b.Members[takenOver[0]].ID, len(takenOver), nil)
		b.observeEach(takenOver, Event{Kind: EventTakeover})
	}
	b.Abandon(others)
	for _, i := range others {
		b.end(&b.Members[i], NotRun, Permanent(b.named(&b.Members[i], interruptedFingerprintError{})))
	}
}

// call makes one call to the store within a time limit, whatever becomes of the
// caller's context. The observer is told of its first error.
func (b *Batch) call(op, firstID string, limit time.Duration, send func(context.Context) []error) []error {
	start := time.Now()
	ctx := ctxutil.LazyDeadline(context.WithoutCancel(b.caller), start.Add(limit))
	defer ctx.Cancel()
	errs := send(ctx)
	b.claimer.observeStore(firstID, op, start, cmp.Or(errs...))
	return errs
}
