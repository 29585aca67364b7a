package sqllock

import (
	"context"
	"iter"
	"time"

	"github.com/onceward/onceward/internal/sqldb"
	"github.com/onceward/onceward/lock"
)

type row struct {
	lock.Holding
	owner string
	since int64
}

func scan(rows sqldb.Row, r *row) error {
	var age int64
	err := rows.Scan(&r.Name, &r.owner, &r.Holder, &r.Token, &r.since, &age)
	r.Age = time.Duration(age) * time.Millisecond
	return err
}

// Holder implements lock.Inspector.
func (b *Backend) Holder(ctx context.Context, name string) (lock.Holding, bool, error) {
	rows, err := sqldb.Query(ctx, b.db, "read", scan, []byte(name))
	if err != nil || len(rows) == 0 {
		return lock.Holding{}, false, wrap(err)
	}
	return rows[0].Holding, true, nil
}

// Held implements lock.Inspector.
func (b *Backend) Held(ctx context.Context) iter.Seq2[lock.Holding, error] {
	return func(yield func(lock.Holding, error) bool) {
		for r, err := range sqldb.Pages(ctx, b.db, "list", scan, func(r row) string { return r.Name }) {
			if !yield(r.Holding, wrap(err)) {
				return
			}
		}
	}
}
