package dedup

import "context"

// Transactor is a Store or Marks that can commit a handler's effect together
// with its mark.
type Transactor interface {
	// Prepare is called between an acquired claim and its handler. It begins
	// nothing yet. A nil Transaction says that there is none to offer.
	Prepare(ctx context.Context, c Claim) (Transaction, error)
}

// Transaction belongs to one run of a handler.
type Transaction interface {
	// Bind returns a context through which the handler can begin it.
	Bind(ctx context.Context) context.Context
	// Seal is called when the handler has returned, and reports whether the
	// handler began it. From then on it cannot be begun.
	Seal() bool
	// Commit takes the place of Store.Complete if it was begun. It checks the
	// owner, writes the mark and commits. An error says that the commit is not
	// known to have happened. One that wraps lock.ErrInvalid is permanent.
	Commit(ctx context.Context, c Completion) error
	// Close is always called last, and may be called again. It rolls back what
	// was not committed.
	Close()
}

// Prepare passes on the transactions of marks that have them.
func (s *steps) Prepare(ctx context.Context, c Claim) (Transaction, error) {
	transactor, ok := s.marks.(Transactor)
	if !ok {
		return nil, nil
	}
	tx, err := transactor.Prepare(ctx, c)
	if tx == nil || err != nil {
		return nil, err
	}
	return unlocking{tx, s}, nil
}

// unlocking frees the lock after the commit.
type unlocking struct {
	Transaction
	steps *steps
}

func (u unlocking) Commit(ctx context.Context, c Completion) error {
	err := u.Transaction.Commit(ctx, c)
	if err == nil {
		u.steps.unlock(ctx, c.Claim)
	}
	return err
}
