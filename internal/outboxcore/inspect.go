package outboxcore

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/sqldb"
)

// Stats converts to outbox.Stats.
type Stats struct {
	Backlog, Stuck int
	Oldest         time.Duration
}

// ReadStats describes the Box's own rows.
func ReadStats(ctx context.Context, b *Box) (Stats, error) { return b.stats(ctx, b.cfg.Name) }

func (b *Box) stats(ctx context.Context, name string) (Stats, error) {
	stats, err := sqldb.Query(ctx, b.db, "stats", func(row sqldb.Row, s *Stats) error {
		var ms int64
		err := row.Scan(&s.Backlog, &s.Stuck, &ms)
		s.Oldest = time.Duration(max(ms, 0)) * time.Millisecond
		return err
	}, name)
	if err != nil {
		return Stats{}, wrap(err)
	}
	return stats[0], nil
}

// Report is about one outbox of the database.
type Report struct {
	Name string
	Stats
	// Refused has the first 1,000 rows that the broker refuses.
	Refused []Refused
}

// Refused is a row that the broker refuses.
type Refused struct {
	Seq          int64
	ID, Topic    string
	Key, Cause   []byte
	Size, Behind int
	Created      time.Time
}

// Inspect reports on every outbox in the Box's database that has rows.
func Inspect(ctx context.Context, b *Box) (reports []Report, _ error) {
	names, err := sqldb.Query(ctx, b.db, "names", sqldb.One[string])
	for _, name := range names {
		report := Report{Name: name}
		if report.Stats, err = b.stats(ctx, name); err != nil {
			return nil, err
		}
		if report.Refused, err = sqldb.Query(ctx, b.db, "refused", scanRefused, name); err != nil {
			break
		}
		reports = append(reports, report)
	}
	return reports, wrap(err)
}

func scanRefused(row sqldb.Row, r *Refused) error {
	var created int64
	err := row.Scan(&r.Seq, &r.ID, &r.Topic, &r.Key, &r.Size, &created, &r.Cause, &r.Behind)
	r.Created = time.UnixMilli(created)
	return err
}

// Remove deletes a refused row of any outbox, and reports whether there was one. The
// rows behind it go on with the next retry.
func Remove(ctx context.Context, b *Box, seq int64) (bool, error) {
	n, err := b.db.Changed(ctx, "remove", seq)
	return n > 0, wrap(err)
}
