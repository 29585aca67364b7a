package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/internal/sqldb"
	"github.com/onceward/onceward/lock"
)

// Tx returns the transaction that commits together with the message's mark, when
// the handler returns nil. Otherwise it is rolled back. It begins on the first
// call, so make slow calls to other services before that. ctx is the handler's.
//
// Do not commit it or roll it back yourself: that is a permanent failure.
func Tx(ctx context.Context) (*sql.Tx, error) {
	r, ok := ctx.Value(ctxutil.TransactionKey{}).(*run)
	if !ok {
		return nil, errors.New("sqlstore: Tx needs the context of a handler whose guard has a sqlstore: pass that context on, or give middleware.New this store")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sealed {
		return nil, errors.New("sqlstore: Tx was called after the handler had returned: wait for your goroutines")
	}
	if r.tx == nil {
		if err := r.begin(ctx); err != nil {
			return nil, fmt.Errorf("sqlstore: beginning the transaction: %w", err)
		}
	}
	return r.tx, nil
}

// run is one run of a handler, and its dedup.Transaction.
type run struct {
	store *Store
	claim dedup.Claim
	close sync.Once

	mu     sync.Mutex // guards the fields below
	sealed bool
	tx     *sql.Tx
	free   func() // gives back what tx holds, and may be called again
}

// Prepare implements dedup.Transactor.
func (s *Store) Prepare(ctx context.Context, c dedup.Claim) (dedup.Transaction, error) {
	if err := s.renewer.enter(ctx); err != nil {
		return nil, err
	}
	r := &run{store: s, claim: c}
	s.runs.Store(c.Key, r)
	return r, nil
}

func (r *run) Bind(ctx context.Context) context.Context {
	return context.WithValue(ctx, ctxutil.TransactionKey{}, r)
}

func (r *run) begin(ctx context.Context) error {
	s := r.store
	written, err := s.awaitWriter(ctx)
	if err != nil {
		return err
	}
	// A handler that succeeds after it was cancelled still commits.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, end)
	tx, err := s.pool.BeginTx(life, &sql.TxOptions{Isolation: s.cfg.Isolation})
	if !stop() {
		err = ctx.Err()
	}
	if err == nil && s.writer != nil {
		err = s.renewer.carry(ctx, tx, r.claim)
	}
	if err == nil && s.db.Dialect != sqldb.Postgres {
		// These two go on without a transaction after some errors.
		if _, err = s.db.On(tx).Exec(ctx, "savepoint"); err != nil && s.writer != nil {
			_ = s.renewer.commit(life, tx, false)
		}
	}
	free := func() { end(); written() }
	if err != nil {
		free()
		return err
	}
	r.tx, r.free = tx, free
	return nil
}

func (r *run) Seal() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sealed = true
	return r.tx != nil
}

func (r *run) Commit(ctx context.Context, c dedup.Completion) error {
	if err := r.mark(ctx, c); errors.Is(err, sql.ErrTxDone) {
		return fmt.Errorf("sqlstore: %w: the handler ended the transaction: return nil to commit it, or an error to roll it back", lock.ErrInvalid)
	} else if err != nil {
		return wrap(err)
	}
	s, sendCtx := r.store, ctx
	if deadline, ok := ctx.Deadline(); ok { // Half of the time is kept for settling.
		var cancel context.CancelFunc
		sendCtx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	_, err := ctxutil.Await(sendCtx, func() (struct{}, error) {
		if s.writer != nil {
			return struct{}{}, s.renewer.commit(ctx, r.tx, false)
		}
		return struct{}{}, r.tx.Commit()
	})
	r.free()
	if err == nil || r.committed(ctx) {
		return nil
	}
	return wrap(err)
}

func (r *run) mark(ctx context.Context, c dedup.Completion) error {
	db := r.store.db.On(r.tx)
	if db.Dialect != sqldb.Postgres {
		if _, err := db.Exec(ctx, "release"); err != nil {
			return fmt.Errorf("the handler's writes may have been rolled back: return the errors of its statements: %w", err)
		}
	}
	n, err := db.Changed(ctx, "finish", finishArgs(c)...)
	if err == nil && n == 0 {
		return fmt.Errorf("%w: the claim has passed to another holder", lock.ErrLeaseLost)
	}
	return err
}

var settlePause = backoff.Policy{Min: 10 * time.Millisecond, Max: time.Second}

// committed settles a commit that got no reply, by reading the mark.
func (r *run) committed(ctx context.Context) bool {
	for try := 0; ; try++ {
		owners, err := sqldb.Query(ctx, r.store.db, "finisher", sqldb.One[string], r.claim.Scope, []byte(r.claim.ID))
		if err == nil || !ctxutil.Sleep(ctx, settlePause.Delay(try)) {
			return slices.Contains(owners, r.claim.Owner)
		}
	}
}

func (r *run) Close() {
	r.close.Do(func() {
		s := r.store
		if r.Seal() {
			ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
			defer cancel()
			_, _ = ctxutil.Await(ctx, func() (struct{}, error) { // It fails after a commit.
				if s.writer != nil {
					return struct{}{}, s.renewer.commit(ctx, r.tx, true)
				}
				return struct{}{}, r.tx.Rollback()
			})
			r.free()
		}
		s.runs.CompareAndDelete(r.claim.Key, r)
		s.renewer.leave()
	})
}
