package recipes

import (
	"context"

	"github.com/onceward/onceward/dedup/pgxstore"
	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/examples/recipes/sqlc/pgxdb"
	"github.com/onceward/onceward/examples/recipes/sqlc/stddb"
)

//go:generate go run github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1 generate -f sqlc/sqlc.yaml

// BookWithSQLC is for sql_package "database/sql", and a guard on sqlstore.
func BookWithSQLC(ctx context.Context, p stddb.AddPaymentParams) error {
	tx, err := sqlstore.Tx(ctx)
	if err != nil {
		return err
	}
	return stddb.New(tx).AddPayment(ctx, p)
}

// BookWithSQLCOnPgx is for sql_package "pgx/v5", and a guard on pgxstore.
func BookWithSQLCOnPgx(ctx context.Context, p pgxdb.AddPaymentParams) error {
	tx, err := pgxstore.Tx(ctx)
	if err != nil {
		return err
	}
	return pgxdb.New(tx).AddPayment(ctx, p)
}
