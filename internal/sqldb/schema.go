package sqldb

import (
	"context"
	"database/sql"
	"errors"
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
	// Tables holds <dialect>.sql, which may run twice.
	Tables fs.FS
	// Statements is as parse reads it.
	Statements string
}

// Open checks that the database has this version of the schema.
func (s Schema) Open(ctx context.Context, db Pool, observer func(lock.BackendEvent)) (DB, error) {
	dialect, err := detect(ctx, db)
	if err == nil {
		_, err = s.check(ctx, db)
	}
	if err != nil {
		return DB{}, err
	}
	return DB{Dialect: dialect, runner: db, statements: parse(s.Statements, dialect), observer: observer}, nil
}

// check reads the schema's version. missing says that Migrate may fix the error.
func (s Schema) check(ctx context.Context, db Pool) (missing bool, _ error) {
	var version int
	err := retry(ctx, func() error {
		return db.Query(ctx, "SELECT version FROM onceward_schema WHERE package = '"+s.Package+"'", nil, func(row Row) error { return row.Scan(&version) })
	})
	if err == nil && version == 0 {
		err = fmt.Errorf("onceward_schema does not list it (%w)", sql.ErrNoRows)
	}
	switch {
	case errors.Is(err, errPooler):
		return false, err
	case err != nil:
		return true, fmt.Errorf("the schema cannot be read: call %s.Migrate, or apply this database's file from the package's schema directory: %w", s.Package, err)
	case version != s.Version:
		return false, fmt.Errorf("the schema has version %d and this release knows %d: upgrade the library", version, s.Version)
	}
	return false, nil
}

// migrationLock is "onceward" in ASCII.
const migrationLock = "SELECT pg_advisory_xact_lock(8029464472961053284)"

// Migrate creates the schema unless it is there. Many may call it at once.
func (s Schema) Migrate(ctx context.Context, db Pool) error {
	dialect, err := detect(ctx, db)
	if err != nil {
		return err
	}
	if missing, err := s.check(ctx, db); !missing {
		return err
	}
	source, err := fs.ReadFile(s.Tables, string(dialect)+".sql")
	if err != nil {
		return err
	}
	statements := strings.Split(uncommented(string(source)), ";")
	if dialect == Postgres { // Only there can two IF NOT EXISTS collide.
		statements = slices.Insert(statements, 0, migrationLock)
	}
	err = retry(ctx, func() error {
		conn, err := db.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		tx, err := conn.Begin(ctx)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // It fails after the commit.
		for _, statement := range statements {
			if _, err := tx.Exec(ctx, statement, nil); err != nil {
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
