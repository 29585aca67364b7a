package sim

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/lock"
)

// inbox is a link whose store has transactions, as a SQL database does.
type inbox struct{ link }

func (i inbox) Prepare(context.Context, dedup.Claim) (dedup.Transaction, error) {
	return &transaction{link: i.link}, nil
}

type transactionKey struct{}

// transaction holds a run's effect until it commits.
type transaction struct {
	link   link
	effect atomic.Pointer[run]
	closed atomic.Bool
}

func (t *transaction) write(effect *run) { t.effect.Store(effect) }

func (t *transaction) Bind(ctx context.Context) context.Context {
	return context.WithValue(ctx, transactionKey{}, t)
}

func (t *transaction) Seal() bool { return t.effect.Load() != nil }

func (t *transaction) Close() { t.closed.Store(true) }

func (t *transaction) Commit(ctx context.Context, c dedup.Completion) error {
	if t.closed.Load() {
		return errors.New("the transaction was rolled back")
	}
	w := t.link.world
	req := request{"Commit", c.Claim, func(ctx context.Context, s *store) ([]event, error) {
		if record := s.load(c.Key); record.State != dedup.Running || record.Owner != c.Owner {
			return nil, fmt.Errorf("%w: the claim has passed to another holder", lock.ErrLeaseLost)
		}
		return []event{{what: committed, message: s.messages[c.ID], run: t.effect.Load()}}, s.Complete(ctx, c)
	}}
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
