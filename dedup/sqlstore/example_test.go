package sqlstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/middleware"
)

func ExampleTx() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, _ := sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=journal_mode(WAL)")
	defer db.Close()
	_, _ = db.Exec("CREATE TABLE payments (cents INTEGER)")

	_ = sqlstore.Migrate(ctx, db)
	store, _ := sqlstore.New(ctx, db, sqlstore.Config{})
	guard, _ := middleware.New(store, middleware.Config{Scope: "payments"})
	for range 2 {
		fmt.Println(guard.Do(ctx, "payment-1", func(ctx context.Context) error {
			tx, err := sqlstore.Tx(ctx)
			if err != nil {
				return err
			}
			_, err = tx.ExecContext(ctx, "INSERT INTO payments VALUES (?)", 1999)
			return err
		}))
	}
	// Output:
	// handled <nil>
	// duplicate <nil>
}
