package sqlstore

import (
	"context"
	"fmt"
	"iter"
	"strconv"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/sqldb"
)

// Load implements dedup.Marks.
func (s *Store) Load(ctx context.Context, key dedup.Key) (dedup.Record, error) {
	r, err := s.load(ctx, key)
	return r.Record, err
}

func (s *Store) load(ctx context.Context, key dedup.Key) (row, error) {
	query := func(ctx context.Context, db sqldb.DB) (row, error) {
		rows, err := sqldb.Query(ctx, db, "load", scan, key.Scope, []byte(key.ID))
		if err != nil || len(rows) == 0 {
			return row{}, wrap(err)
		}
		return rows[0], nil
	}
	if _, running := s.runs.Load(key); running {
		return reserved(ctx, &s.renewer, query)
	}
	return query(ctx, s.db)
}

// Swap implements dedup.Marks.
func (s *Store) Swap(ctx context.Context, swap dedup.Swap) (bool, error) {
	if swap.Old.Version == "" {
		return s.create(ctx, swap.Key, swap.New)
	}
	version, err := strconv.ParseInt(swap.Old.Version, 10, 64)
	switch {
	case err != nil:
		return false, fmt.Errorf("sqlstore: the old record is not from Load: %w", err)
	case swap.New.State == dedup.Absent:
		return s.write(ctx, "delete", swap.Scope, []byte(swap.ID), version)
	case s.isRenewal(swap):
		return s.renewer.renew(ctx, swap.Key, swap.New)
	}
	return s.write(ctx, "update", append(writeArgs(swap.Key, swap.New), version)...)
}

// isRenewal reports whether the swap only extends the lease of a handler that
// runs here. That needs no comparison: a takeover can cross it only after the
// lease has run out, and by then the watchdog has cancelled the handler.
func (s *Store) isRenewal(swap dedup.Swap) bool {
	r, ok := s.runs.Load(swap.Key)
	return ok && swap.New.State == dedup.Running && swap.New.History == swap.Old.History &&
		swap.New.Owner == swap.Old.Owner && swap.New.Owner == r.(*run).claim.Owner
}

// create stores a record in place of none, or of one that has expired.
func (s *Store) create(ctx context.Context, key dedup.Key, r dedup.Record) (bool, error) {
	if r.State != dedup.Absent {
		if inserted, err := s.insert(ctx, key, r); inserted || err != nil {
			return inserted, err
		}
	}
	old, err := s.load(ctx, key)
	if err != nil || old.State != dedup.Absent || r.State == dedup.Absent {
		return err == nil && old.State == dedup.Absent, err
	}
	return s.write(ctx, "update", append(writeArgs(key, r), old.version)...)
}

func (s *Store) insert(ctx context.Context, key dedup.Key, r dedup.Record) (bool, error) {
	inserted, err := s.write(ctx, "insert", writeArgs(key, r)...)
	if inserted {
		s.sweepIfDue()
	}
	return inserted, err
}

// List implements dedup.Lister.
func (s *Store) List(ctx context.Context, scope string) iter.Seq2[dedup.Entry, error] {
	return func(yield func(dedup.Entry, error) bool) {
		for r, err := range sqldb.Pages(ctx, s.db, "list", scan, func(r row) string { return r.id }, scope) {
			entry := dedup.Entry{Key: dedup.Key{Scope: scope, ID: r.id}, Record: r.Record}
			if (err != nil || r.State != dedup.Absent) && !yield(entry, wrap(err)) {
				return
			}
		}
	}
}
