package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/internal/sqldb"
)

// callTimeout bounds a statement whose caller cannot cancel it.
const callTimeout = 5 * time.Second

// renewer is the way to the database that handlers cannot block: a connection
// that is reserved while any of them runs. On SQLite, where an open transaction
// blocks every other writer, it is that transaction.
type renewer struct {
	pool *sql.DB
	db   sqldb.DB

	mu    sync.Mutex // guards the two fields below
	users int
	conn  *sql.Conn

	turn    chan struct{} // holding its one slot guards the fields below, and the use of conn
	tx      *sql.Tx
	carried map[dedup.Key]dedup.Record // the renewals that went through tx
}

// enter reserves the connection before the handler can fill the pool.
func (r *renewer) enter(ctx context.Context) error {
	r.mu.Lock()
	r.users++
	ready := r.conn != nil
	r.mu.Unlock()
	if ready {
		return nil
	}
	_, err := reserved(ctx, r, func(context.Context, sqldb.DB) (struct{}, error) { return struct{}{}, nil })
	if err != nil {
		r.leave()
	}
	return err
}

func (r *renewer) leave() {
	r.mu.Lock()
	r.users--
	r.mu.Unlock()
	select {
	case r.turn <- struct{}{}:
		r.endTurn(false)
	default: // Whoever has the turn will end it.
	}
}

// endTurn gives the connection back if it is broken or nobody needs it.
func (r *renewer) endTurn(broken bool) {
	var spare *sql.Conn
	r.mu.Lock()
	if broken || r.users == 0 {
		spare, r.conn = r.conn, nil
	}
	<-r.turn
	r.mu.Unlock()
	if spare != nil {
		_ = spare.Close()
	}
}

// route needs the turn.
func (r *renewer) route(ctx context.Context) (sqldb.DB, error) {
	r.mu.Lock()
	conn := r.conn
	r.mu.Unlock()
	if conn == nil {
		var err error
		if conn, err = r.pool.Conn(ctx); err != nil {
			return sqldb.DB{}, fmt.Errorf("sqlstore: reserving a connection for renewals: %w", err)
		}
		r.mu.Lock()
		r.conn = conn
		r.mu.Unlock()
	}
	if r.tx != nil {
		return r.db.On(r.tx), nil
	}
	return r.db.On(conn), nil
}

// reserved runs statements by the renewer's route. They outlast a caller that
// leaves, since a cancelled one would cost the connection or the transaction.
func reserved[T any](caller context.Context, r *renewer, run func(context.Context, sqldb.DB) (T, error)) (T, error) {
	return ctxutil.Await(caller, func() (value T, err error) {
		select {
		case r.turn <- struct{}{}:
		case <-caller.Done():
			return value, caller.Err()
		}
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
		defer cancel()
		db, err := r.route(ctx)
		if err == nil {
			value, err = run(ctx, db)
		}
		r.endTurn(err != nil && r.db.Dialect != sqldb.SQLite)
		return value, err
	})
}

func (r *renewer) renew(ctx context.Context, key dedup.Key, record dedup.Record) (bool, error) {
	return reserved(ctx, r, func(ctx context.Context, db sqldb.DB) (bool, error) {
		if r.tx != nil {
			r.carried[key] = record
		}
		n, err := db.Changed(ctx, "renew", renewArgs(key, record)...)
		return n > 0 || db.Dialect != sqldb.SQLite, wrap(err) // MySQL counts no row if nothing changed.
	})
}

// carry takes SQLite's write lock for tx, and sends renewals through it from then on.
func (r *renewer) carry(ctx context.Context, tx *sql.Tx, c dedup.Claim) error {
	r.turn <- struct{}{}
	defer r.endTurn(false)
	claimed := dedup.Record{}.ClaimedBy(c)
	if _, err := r.db.On(tx).Exec(ctx, "renew", renewArgs(c.Key, claimed)...); err != nil {
		return err
	}
	r.tx, r.carried = tx, map[dedup.Key]dedup.Record{}
	return nil
}

// commit commits tx. With undo, only the renewals that it carried are kept.
func (r *renewer) commit(ctx context.Context, tx *sql.Tx, undo bool) (err error) {
	r.turn <- struct{}{}
	defer r.endTurn(false)
	if r.tx != tx {
		return sql.ErrTxDone
	}
	r.tx = nil
	db := r.db.On(tx)
	if undo {
		_, err = db.Exec(ctx, "undo")
	}
	for key, record := range r.carried {
		if err == nil {
			_, err = db.Exec(ctx, "renew", renewArgs(key, record)...)
		}
	}
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
