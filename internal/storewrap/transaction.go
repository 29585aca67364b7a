package storewrap

import (
	"context"
	"time"
)

// Transaction is dedup.Transaction.
type Transaction[Completion any] interface {
	Bind(context.Context) context.Context
	Seal() bool
	Commit(context.Context, Completion) error
	Close()
}

// BatchTransaction is dedup.BatchTransaction.
type BatchTransaction[Completion any] interface {
	Transaction[Completion]
	CommitBatch(context.Context, []Completion) error
}

// Prepare implements dedup.Transactor for a store that wraps inner. It returns inner's
// transaction, or nil if there is none, and calls after once that has committed. Tx is
// dedup.Transaction.
func Prepare[Tx Transaction[Completion], Claim, Completion any](
	ctx context.Context, inner any, c Claim, after func(context.Context, Completion),
) (none Tx, _ error) {
	transactor, ok := inner.(interface {
		Prepare(context.Context, Claim) (Tx, error)
	})
	if !ok {
		return none, nil
	}
	tx, err := transactor.Prepare(ctx, c)
	if any(tx) == nil || err != nil {
		return none, err
	}
	return any(hookedTx[Completion]{tx, after}).(Tx), nil
}

// PrepareBatch is Prepare for dedup.BatchTransactor, and Tx is dedup.BatchTransaction. It
// calls afterBatch once CommitBatch has succeeded, with the time at which that began.
func PrepareBatch[Tx BatchTransaction[Completion], Claim, Completion any](
	ctx context.Context, inner any, cs []Claim,
	after func(context.Context, Completion), afterBatch func(context.Context, []Completion, time.Time),
) (none Tx, _ error) {
	transactor, ok := inner.(interface {
		PrepareBatch(context.Context, []Claim) (Tx, error)
	})
	if !ok {
		return none, nil
	}
	tx, err := transactor.PrepareBatch(ctx, cs)
	if any(tx) == nil || err != nil {
		return none, err
	}
	return any(hookedBatchTx[Completion]{hookedTx[Completion]{tx, after}, tx, afterBatch}).(Tx), nil
}

type hookedTx[Completion any] struct {
	Transaction[Completion]
	after func(context.Context, Completion)
}

func (h hookedTx[Completion]) Commit(ctx context.Context, c Completion) error {
	err := h.Transaction.Commit(ctx, c)
	if err == nil {
		h.after(ctx, c)
	}
	return err
}

// IsTransient passes dedup.TransientChecker on, which embedding would hide.
func (h hookedTx[_]) IsTransient(err error) bool {
	checker, ok := h.Transaction.(interface{ IsTransient(error) bool })
	return ok && checker.IsTransient(err)
}

type hookedBatchTx[Completion any] struct {
	hookedTx[Completion]
	batch      BatchTransaction[Completion]
	afterBatch func(context.Context, []Completion, time.Time)
}

func (h hookedBatchTx[Completion]) CommitBatch(ctx context.Context, cs []Completion) error {
	began := time.Now()
	err := h.batch.CommitBatch(ctx, cs)
	if err == nil {
		h.afterBatch(ctx, cs, began)
	}
	return err
}
