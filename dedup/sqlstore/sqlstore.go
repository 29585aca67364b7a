// Package sqlstore remembers messages in PostgreSQL, MySQL, MariaDB or SQLite.
// With Tx, a handler's writes and its mark commit together, so that they happen
// exactly once.
package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/sqldb"
	"github.com/onceward/onceward/lock"
)

//go:embed statements.sql schema
var files embed.FS

var schema = sqldb.Schema{Package: "sqlstore", Version: 1, Files: files}

// Config sets up a Store. The zero value works.
type Config struct {
	// Isolation is that of Tx's transactions. Default: the database's.
	Isolation sql.IsolationLevel
	// Observer, if set, is told of each statement. It must not block.
	Observer func(lock.BackendEvent)
	// Logger gets failed clean-ups. Default slog.Default().
	Logger *slog.Logger
}

// Store is a dedup.Store, and dedup.Marks for dedup.WithLock. It needs no Close.
// While handlers run, it keeps one connection of the pool for their renewals.
type Store struct {
	pool    *sql.DB
	db      sqldb.DB
	cfg     Config
	steps   dedup.Store
	runs    sync.Map // dedup.Key -> *run, while its handler runs here
	renewer renewer
	writer  chan struct{} // on SQLite, holds a value while this Store writes
	sweeper sweeper
}

// Migrate creates the tables unless they are there. Many instances may call it
// at once. The package's schema directory has the same as .sql files.
func Migrate(ctx context.Context, db *sql.DB) error { return wrap(schema.Migrate(ctx, db)) }

// New returns a Store on db, which it never closes or changes. It refuses an
// unsupported database, a schema that is missing or newer, and a pool of one.
func New(ctx context.Context, db *sql.DB, cfg Config) (*Store, error) {
	opened, err := schema.Open(ctx, db, cfg.Observer)
	if err != nil {
		return nil, wrap(err)
	}
	if db.Stats().MaxOpenConnections == 1 {
		return nil, errors.New("sqlstore: the pool has one connection, and renewals need their own: call SetMaxOpenConns with 2 or more")
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	s := &Store{pool: db, db: opened, cfg: cfg, renewer: renewer{pool: db, db: opened, turn: make(chan struct{}, 1)}}
	s.steps = dedup.FromMarks(s)
	if opened.Dialect == sqldb.SQLite {
		s.writer = make(chan struct{}, 1)
	}
	return s, nil
}

// Claim implements dedup.Store.
func (s *Store) Claim(ctx context.Context, c dedup.Claim) (dedup.Answer, error) {
	first := dedup.Record{}.ClaimedBy(c)
	inserted, err := s.insert(ctx, c.Key, first)
	if err != nil {
		return dedup.Answer{}, err
	} else if inserted {
		return dedup.Answer{Verdict: dedup.Acquired, Lease: c.Lease, History: first.History}, nil
	}
	return s.steps.Claim(ctx, c)
}

// Renew implements dedup.Store.
func (s *Store) Renew(ctx context.Context, c dedup.Claim) (dedup.Renewal, error) {
	return s.steps.Renew(ctx, c)
}

// Complete implements dedup.Store.
func (s *Store) Complete(ctx context.Context, c dedup.Completion) error {
	if ours, err := s.write(ctx, "finish", finishArgs(c)...); ours || err != nil {
		return err
	}
	return s.steps.Complete(ctx, c)
}

// Release implements dedup.Store.
func (s *Store) Release(ctx context.Context, r dedup.Release) error { return s.steps.Release(ctx, r) }

// write reports whether a statement changed a row.
func (s *Store) write(ctx context.Context, statement string, args ...any) (bool, error) {
	done, err := s.awaitWriter(ctx)
	if err != nil {
		return false, wrap(err)
	}
	defer done()
	n, err := s.db.Changed(ctx, statement, args...)
	return n > 0, wrap(err)
}

// awaitWriter queues for SQLite's one writer, where polling would starve some.
func (s *Store) awaitWriter(ctx context.Context) (done func(), _ error) {
	if s.writer == nil {
		return func() {}, nil
	}
	select {
	case s.writer <- struct{}{}:
		return sync.OnceFunc(func() { <-s.writer }), nil
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for SQLite's one writer: %w", ctx.Err())
	}
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlstore: %w", err)
}
