package legacy

import (
	"context"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/fanout"
)

// marksAtOnce bounds the old keys of a batch that are written side by side.
const marksAtOnce = 16

func (b *bridge) Prepare(ctx context.Context, c dedup.Claim) (dedup.Transaction, error) {
	transactor, ok := b.store.(dedup.Transactor)
	if !ok {
		return nil, nil
	}
	tx, err := transactor.Prepare(ctx, c)
	if tx == nil || err != nil {
		return nil, err
	}
	return markingTx{tx, b}, nil
}

func (b *bridge) PrepareBatch(ctx context.Context, cs []dedup.Claim) (dedup.BatchTransaction, error) {
	transactor, ok := b.store.(dedup.BatchTransactor)
	if !ok {
		return nil, nil
	}
	tx, err := transactor.PrepareBatch(ctx, cs)
	if tx == nil || err != nil {
		return nil, err
	}
	return markingTx{tx, b}, nil
}

// markingTx writes the old keys after its commit.
type markingTx struct {
	dedup.Transaction
	bridge *bridge
}

func (m markingTx) Commit(ctx context.Context, c dedup.Completion) error {
	err := m.Transaction.Commit(ctx, c)
	if err == nil {
		m.bridge.afterCommit(ctx, c.Claim)
	}
	return err
}

func (m markingTx) CommitBatch(ctx context.Context, cs []dedup.Completion) error {
	err := m.Transaction.(dedup.BatchTransaction).CommitBatch(ctx, cs)
	if err == nil {
		fanout.Each(len(cs), marksAtOnce, func(i int) error {
			m.bridge.afterCommit(ctx, cs[i].Claim)
			return nil
		})
	}
	return err
}

func (m markingTx) IsTransient(err error) bool {
	checker, ok := m.Transaction.(dedup.TransientChecker)
	return ok && checker.IsTransient(err)
}
