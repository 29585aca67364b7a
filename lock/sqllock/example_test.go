package sqllock_test

import (
	"context"
	"database/sql"
	"fmt"

	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/sqllock"
)

// A row that remembers the highest token rejects a holder that has been replaced.
func Example_fencing() {
	ctx := context.Background()
	db, _ := sql.Open("sqlite", ":memory:")
	defer db.Close()
	db.SetMaxOpenConns(1)
	_, _ = db.Exec("CREATE TABLE stock (sku TEXT, units INTEGER, fence INTEGER); INSERT INTO stock VALUES ('sku-1', 10, 0)")
	_ = sqllock.Migrate(ctx, db)
	backend, _ := sqllock.New(ctx, db, sqllock.Config{})
	locks, _ := lock.New(backend, lock.Config{})

	write := func(token int64, units int) {
		result, _ := db.Exec("UPDATE stock SET units = ?, fence = ? WHERE sku = 'sku-1' AND fence <= ?", units, token, token)
		rows, _ := result.RowsAffected()
		fmt.Printf("token %d changed %d rows\n", token, rows)
	}
	var stale int64
	_ = locks.Do(ctx, "sku-1", func(ctx context.Context) error {
		stale, _ = lock.Fence(ctx, "sku-1") // Say that its write is delayed.
		return nil
	})
	_ = locks.Do(ctx, "sku-1", func(ctx context.Context) error {
		token, _ := lock.Fence(ctx, "sku-1")
		write(token, 8)
		return nil
	})
	write(stale, 9)
	// Output:
	// token 2 changed 1 rows
	// token 1 changed 0 rows
}
