package sim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/lock"
)

// inbox is a link whose store has transactions, as a SQL database does.
type inbox struct{ batchLink }

func (i inbox) Prepare(context.Context, dedup.Claim) (dedup.Transaction, error) {
	return &transaction{link: i.link}, nil
}

func (i inbox) PrepareBatch(context.Context, []dedup.Claim) (dedup.BatchTransaction, error) {
	return &transaction{link: i.link}, nil
}

type transactionKey struct{}

// transaction holds the effects of a run or a batch until it commits.
type transaction struct {
	link    link
	effects sync.Map // id -> *run
	begun   atomic.Bool
	closed  atomic.Bool
}

func (t *transaction) write(id string, effect *run) {
	t.effects.Store(id, effect)
	t.begun.Store(true)
}

func (t *transaction) Bind(ctx context.Context) context.Context {
	return context.WithValue(ctx, transactionKey{}, t)
}

func (t *transaction) Seal() bool { return t.begun.Load() }

func (t *transaction) Close() { t.closed.Store(true) }

func (t *transaction) Commit(ctx context.Context, c dedup.Completion) error {
	return t.CommitBatch(ctx, []dedup.Completion{c})
}

func (t *transaction) CommitBatch(ctx context.Context, cs []dedup.Completion) error {
	if t.closed.Load() {
		return errors.New("the transaction was rolled back")
	}
	w := t.link.world
	req := request{op: "Commit", claim: cs[0].Claim, execute: func(ctx context.Context, s *store) (events []event, err error) {
		for _, c := range cs {
			if record := s.load(c.Key); record.State != dedup.Running || record.Owner != c.Owner {
				return nil, fmt.Errorf("%w: the claim has passed to another holder", lock.ErrLeaseLost)
			}
		}
		for _, c := range cs {
			effect, _ := t.effects.Load(c.ID)
			events, err = append(events, event{what: committed, message: s.messages[c.ID], run: effect.(*run)}), errors.Join(err, s.Complete(ctx, c))
		}
		return events, err
	}}
	for _, c := range cs[1:] {
		req.others = append(req.others, c.Claim)
	}
	if t.link.suffers(commitConflict) && w.intN(3) > 0 {
		t.link.disturb(req, commitConflict)
		req.execute = func(context.Context, *store) ([]event, error) { return nil, errors.New("serialization failure") }
	}
	err := t.link.send(ctx, req)
	if err == nil || errors.Is(err, lock.ErrLeaseLost) {
		return err
	}
	return fmt.Errorf("%w: %w", lock.ErrUnavailable, err)
}
