package inbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/sqldb"
)

// callTimeout bounds statements that their caller cannot cancel.
const callTimeout = 5 * time.Second

// reservedConn is the connection for renewals. It is kept out of the pool while any
// handler runs, so that handlers cannot starve renewals by filling the pool. At
// other times it is taken from the pool for each use.
type reservedConn struct {
	pool sqldb.Pool
	db   sqldb.DB

	mu       sync.Mutex // guards the two fields below
	handlers int
	conn     sqldb.Conn

	busy     chan struct{} // holds a value between lock and unlock; guards sqliteTx and the use of conn
	sqliteTx *sqliteTx     // if set, statements go through it instead of conn
}

func newReservedConn(pool sqldb.Pool, db sqldb.DB) *reservedConn {
	return &reservedConn{pool: pool, db: db, busy: make(chan struct{}, 1)}
}

// addHandler reserves the connection until removeHandler, unless it fails.
func (r *reservedConn) addHandler(ctx context.Context) error {
	r.mu.Lock()
	r.handlers++
	connected := r.conn != nil
	r.mu.Unlock()
	if connected {
		return nil
	}
	err := r.lock(ctx)
	if err == nil {
		_, err = r.connect(ctx)
		r.unlock()
	}
	if err != nil {
		r.removeHandler()
	}
	return err
}

func (r *reservedConn) removeHandler() {
	r.mu.Lock()
	r.handlers--
	r.mu.Unlock()
	select {
	case r.busy <- struct{}{}:
		r.unlock()
	default: // Whoever has the lock will see the new count in unlock.
	}
}

func (r *reservedConn) lock(ctx context.Context) error {
	select {
	case r.busy <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the connection for renewals: %w", ctx.Err())
	}
}

// unlock also returns the connection to the pool if no handler runs.
func (r *reservedConn) unlock() {
	var spare sqldb.Conn
	r.mu.Lock()
	if r.handlers == 0 {
		spare, r.conn = r.conn, nil
	}
	<-r.busy
	r.mu.Unlock()
	if spare != nil {
		spare.Close()
	}
}

// connect returns the connection, and takes one from the pool if there is none.
// The caller has the lock.
func (r *reservedConn) connect(ctx context.Context) (sqldb.Conn, error) {
	r.mu.Lock()
	conn := r.conn
	r.mu.Unlock()
	if conn != nil {
		return conn, nil
	}
	conn, err := r.pool.Conn(ctx)
	if err != nil {
		return nil, fmt.Errorf("reserving a connection for renewals: %w", err)
	}
	r.mu.Lock()
	r.conn = conn
	r.mu.Unlock()
	return conn, nil
}

// use calls statements with the lock held.
func (r *reservedConn) use(statements func(context.Context, sqldb.DB) error) error {
	r.busy <- struct{}{}
	defer r.unlock()
	if r.sqliteTx != nil {
		// No deadline: SQLite would answer it by rolling the handler's writes back.
		return statements(context.Background(), r.db.On(r.sqliteTx.tx))
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	conn, err := r.connect(ctx)
	if err != nil {
		return err
	}
	err = statements(ctx, r.db.On(conn))
	// A connection that still works is kept, since a full pool may not give another.
	if err != nil && r.db.Dialect != sqldb.SQLite && conn.Ping(ctx) != nil {
		r.mu.Lock()
		r.conn = nil
		r.mu.Unlock()
		conn.Close()
	}
	return err
}

var errOneConnection = errors.New("the pool has one connection, and renewals need their own: " +
	"allow 2 or more, with SetMaxOpenConns or pool_max_conns")

// checkPool refuses a pool of one. A *sql.DB that pgx has made of its own pool hides that
// one's limit, so on PostgreSQL a pool without a limit has to show two connections.
func checkPool(ctx context.Context, pool sqldb.Pool, dialect sqldb.Dialect) error {
	if limit := pool.MaxConns(); limit == 1 {
		return errOneConnection
	} else if limit > 1 || dialect != sqldb.Postgres {
		return nil
	}
	first, err := pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer first.Close()
	waitCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	second, err := pool.Conn(waitCtx)
	if err == nil {
		second.Close()
	} else if waitCtx.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("no second connection came within %v: it seems that %w", callTimeout, errOneConnection)
	}
	return ctx.Err() // A server that refuses one has not shown that the pool is at fault.
}
