package sqlstore_test

import (
	"context"
	"database/sql"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/memlock"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/test/testdb"
)

// addDeferredConstraint makes the table that writeOrphan writes to.
func addDeferredConstraint(t *testing.T, db *sql.DB) {
	testdb.Exec(t, db, "CREATE TABLE IF NOT EXISTS parents (id INTEGER PRIMARY KEY)",
		"CREATE TABLE IF NOT EXISTS children (parent INTEGER REFERENCES parents DEFERRABLE INITIALLY DEFERRED)")
}

// writeOrphan writes a row that the database will refuse at the commit.
func writeOrphan(ctx context.Context) error { return execInTx(ctx, "INSERT INTO children VALUES (1)") }

func TestSQLiteNeverShowsAnUncommittedMark(t *testing.T) {
	t.Parallel()
	db := testdb.Start(t, "sqlite").Open(t)
	addDeferredConstraint(t, db)
	var (
		second   *middleware.Guard
		looked   atomic.Bool
		outcomes = make(chan middleware.Outcome, 1)
	)
	store := dedup.WithLock(memlock.New(), open(t, db, sqlstore.Config{Observer: func(lock.BackendEvent) {
		if justWroteMark() && !looked.Swap(true) {
			outcome, _ := second.Do(t.Context(), "m", succeed)
			outcomes <- outcome
		}
	}}))
	// The commit waits for the copy, so a copy that waits for the commit must give up.
	second = testkit.Guard(t, store, middleware.Config{StoreTimeout: time.Second})
	err := testkit.Do(t, testkit.Guard(t, store, middleware.Config{}), "m", writeOrphan, middleware.Failed)
	assert.ErrorContains(t, err, "FOREIGN KEY")
	assert.Equal(t, middleware.NotRun, testkit.Recv(t, outcomes))
}

// On SQLite a renewal goes through whichever transaction is open.
func TestSQLiteKeepsRenewalsHoweverTheTransactionEnds(t *testing.T) {
	t.Parallel()
	db := testdb.Start(t, "sqlite").Open(t)
	addDeferredConstraint(t, db)
	store, observer := open(t, db, sqlstore.Config{}), open(t, db, sqlstore.Config{})
	guard := testkit.Guard(t, store, middleware.Config{})
	for name, end := range map[string]func(context.Context) error{
		"a commit":               succeed,
		"the handler's error":    func(context.Context) error { return errBoom },
		"a refused commit":       writeOrphan,
		"the database's own end": func(ctx context.Context) error { return execInTx(ctx, "ROLLBACK") },
		"the handler's rollback": func(ctx context.Context) error { tx, _ := sqlstore.Tx(ctx); return tx.Rollback() },
	} {
		neighbour := newClaim("neighbour", name)
		acquire(t, store, neighbour)
		neighbour.Lease = 10 * time.Hour
		_, _ = guard.Do(t.Context(), name, func(ctx context.Context) error {
			require.NoError(t, book(ctx, 1))
			_, err := store.Renew(ctx, neighbour)
			require.NoError(t, err, name)
			return end(ctx)
		})
		record, err := observer.Load(t.Context(), neighbour.Key)
		require.NoError(t, err)
		assert.Greater(t, record.Lease, 9*time.Hour, name)
	}
	assert.Equal(t, 1, booked(t, db, 1))
}
