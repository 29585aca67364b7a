package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/onceward/onceward/lock"
)

// Schema is one package's tables and statements.
type Schema struct {
	// Package is the name of its row in onceward_schema.
	Package string
	Version int
	// Files holds statements.sql, and schema/<dialect>.sql, which may run twice.
	Files fs.FS
}

// Open checks that the database has this version of the schema.
func (s Schema) Open(ctx context.Context, db *sql.DB, observer func(lock.BackendEvent)) (DB, error) {
	dialect, err := detect(ctx, db)
	if err == nil {
		_, err = s.check(ctx, db)
	}
	if err != nil {
		return DB{}, err
	}
	source, err := fs.ReadFile(s.Files, "statements.sql")
	return DB{Dialect: dialect, runner: db, statements: parse(string(source), dialect), observer: observer}, err
}

// check reads the schema's version. missing says that Migrate may fix the error.
func (s Schema) check(ctx context.Context, db *sql.DB) (missing bool, _ error) {
	var version int
	err := retry(ctx, func() error {
		return db.QueryRowContext(ctx, "SELECT version FROM onceward_schema WHERE package = '"+s.Package+"'").Scan(&version)
	})
	switch {
	case err != nil:
		return true, fmt.Errorf("the schema cannot be read: call %s.Migrate, or apply the package's schema/*.sql: %w", s.Package, err)
	case version != s.Version:
		return false, fmt.Errorf("the schema has version %d and this release knows %d: upgrade the library", version, s.Version)
	}
	return false, nil
}

// migrationLock is "onceward" in ASCII.
const migrationLock = "SELECT pg_advisory_xact_lock(8029464472961053284)"

// Migrate creates the schema unless it is there. Many may call it at once.
func (s Schema) Migrate(ctx context.Context, db *sql.DB) error {
	dialect, err := detect(ctx, db)
	if err != nil {
		return err
	}
	if missing, err := s.check(ctx, db); !missing {
		return err
	}
	source, err := fs.ReadFile(s.Files, "schema/"+string(dialect)+".sql")
	if err != nil {
		return err
	}
	statements := strings.Split(uncommented(string(source)), ";")
	if dialect == Postgres { // Only there can two IF NOT EXISTS collide.
		statements = slices.Insert(statements, 0, migrationLock)
	}
	err = retry(ctx, func() error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // It fails after the commit.
		for _, statement := range statements {
			if _, err := tx.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		return tx.Commit()
	})
	if err != nil {
		return fmt.Errorf("creating the schema: %w", err)
	}
	_, err = s.check(ctx, db)
	return err
}
