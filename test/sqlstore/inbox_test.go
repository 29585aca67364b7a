package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/test/faultproxy"
	"github.com/onceward/onceward/test/testdb"
)

var errBoom = errors.New("boom")

func commitAndRollback(t *testing.T, server testdb.DB) {
	db := server.Open(t)
	store := open(t, db, sqlstore.Config{})
	g := testkit.Guard(t, store, middleware.Config{Scope: "commit"})
	var late context.Context
	_ = testkit.Do(t, g, "m", func(ctx context.Context) error { return errors.Join(book(ctx, 1), errBoom) }, middleware.Failed)
	assert.Panics(t, func() { _, _ = g.Do(t.Context(), "m", func(ctx context.Context) error { panic(book(ctx, 1) == nil) }) })
	assert.Zero(t, booked(t, db, 1))
	for _, want := range []middleware.Outcome{middleware.Handled, middleware.Duplicate} {
		ctx, cancel := context.WithCancel(t.Context())
		receipt, outcome, err := middleware.DoValue(ctx, g, "m", func(ctx context.Context) (string, error) {
			defer cancel() // Just before the commit.
			late = ctx
			return "receipt", errors.Join(book(ctx, 1), book(ctx, 1))
		}, middleware.WithFingerprint([]byte("a")))
		cancel()
		assert.Equal(t, []any{"receipt", want, nil}, []any{receipt, outcome, err})
	}
	assert.Equal(t, 2, booked(t, db, 1))
	_, err := g.Do(t.Context(), "m", succeed, middleware.WithFingerprint([]byte("b")))
	assert.ErrorIs(t, err, middleware.ErrFingerprint)

	assert.ErrorContains(t, book(late, 1), "after the handler had returned")
	assert.ErrorContains(t, book(t.Context(), 1), "needs the context of a handler")
	_ = testkit.Do(t, g, "nested", func(ctx context.Context) error {
		_, err := testkit.Guard(t, memstore.New(), middleware.Config{}).Do(ctx, "m", func(ctx context.Context) error { return book(ctx, 1) })
		assert.ErrorContains(t, err, "needs the context of a handler")
		return nil
	}, middleware.Handled)

	err = testkit.Do(t, g, "ended", func(ctx context.Context) error {
		tx, _ := sqlstore.Tx(ctx)
		return errors.Join(book(ctx, 2), tx.Rollback())
	}, middleware.Failed)
	assert.True(t, middleware.IsPermanent(err), err)
	_ = testkit.Do(t, g, "lost", func(ctx context.Context) error {
		tx, _ := sqlstore.Tx(ctx)
		require.NoError(t, book(ctx, 2))
		// What a deadlock or an interrupt does, with a handler that ignores the error.
		_, _ = tx.ExecContext(ctx, map[bool]string{true: "SELECT 1/0", false: "ROLLBACK"}[server.Kind == "postgres"])
		return nil
	}, middleware.Failed)
	assert.Zero(t, booked(t, db, 2))
	testkit.Until(t, "every connection is back", func() bool { return db.Stats().InUse == 0 })
}

// fullPool has more handlers than connections, each with a snapshot that is older
// than its renewals. The first ones fail, which on SQLite undoes a transaction
// that the others' renewals went through.
func fullPool(t *testing.T, server testdb.DB) {
	db := server.WithSnapshotIsolation().Open(t)
	db.SetMaxOpenConns(3)
	var (
		renewals, started atomic.Int32
		entered, wg       sync.WaitGroup
	)
	g := testkit.Guard(t, open(t, db, sqlstore.Config{Isolation: sql.LevelRepeatableRead}), middleware.Config{
		Scope: "pool", Lease: 3 * time.Second, MarkTimeout: time.Minute, StoreTimeout: time.Minute,
		Observer: func(e middleware.Event) {
			assert.NotEqual(t, middleware.EventLeaseLost, e.Kind)
			if e.Op == "renew" && e.Err == nil {
				renewals.Add(1)
			}
		},
	})
	const handlers = 5
	entered.Add(handlers)
	for i := range handlers {
		wg.Go(func() {
			_, err := g.Do(t.Context(), strconv.Itoa(i), func(ctx context.Context) error {
				entered.Done()
				entered.Wait()
				if err := book(ctx, 3); err != nil {
					return err
				}
				tx, _ := sqlstore.Tx(ctx)
				require.NoError(t, tx.QueryRowContext(ctx, "SELECT count(*) FROM onceward_messages").Scan(new(int)))
				first := started.Add(1) == 1
				testkit.Until(t, "a lease has passed", func() bool { return renewals.Load() >= 4*handlers })
				if first {
					return errBoom
				}
				return nil
			})
			assert.True(t, err == nil || errors.Is(err, errBoom), err)
		})
	}
	wg.Wait()
	assert.Equal(t, handlers-1, booked(t, db, 3))
}

func staleHolder(t *testing.T, server testdb.DB) {
	db := server.Open(t)
	store := open(t, db, sqlstore.Config{})
	a := testkit.Guard(t, store, middleware.Config{Scope: "stale"})
	b := testkit.Guard(t, open(t, db, sqlstore.Config{}), middleware.Config{Scope: "stale"})
	err := testkit.Do(t, a, "m", func(ctx context.Context) error {
		testdb.Exec(t, db, "UPDATE onceward_messages SET lease_until = 0 WHERE scope = 'stale'")
		_ = testkit.Do(t, b, "m", func(ctx context.Context) error { return book(ctx, 4) }, middleware.Handled)
		return book(ctx, 4)
	}, middleware.Failed)
	assert.ErrorIs(t, err, middleware.ErrLeaseLost)
	assert.Equal(t, 1, booked(t, db, 4))
}

func lostCommit(t *testing.T, server testdb.DB) {
	proxy, db := faultproxy.New(t, server.Addr), server.Open(t)
	g := testkit.Guard(t, open(t, server.Via(proxy.Addr).Open(t), sqlstore.Config{}), middleware.Config{Scope: "lost"})
	var dropped <-chan struct{}
	_ = testkit.Do(t, g, "reply lost", func(ctx context.Context) error {
		defer func() {
			dropped = proxy.DropReply(map[string]string{"postgres": "commit", "mariadb": "COMMIT"}[server.Kind])
		}()
		return book(ctx, 5)
	}, middleware.Handled)
	testkit.Recv(t, dropped)
	_ = testkit.Do(t, g, "cut", func(ctx context.Context) error { defer proxy.Cut(); return book(ctx, 5) }, middleware.Failed)
	assert.Equal(t, 1, booked(t, db, 5))
}
