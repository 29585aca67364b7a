package outboxcore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/onceward/onceward/internal/claim"
	"github.com/onceward/onceward/internal/sqldb"
	"github.com/onceward/onceward/internal/text"
)

// maxLargeBytes bounds the values that are read in addition to a page.
const maxLargeBytes = 16 << 20

// pageRow is a row of the statement page.
type pageRow struct {
	Record
	seq, orderKey int64
	size          int
	wasHeld       bool
	behindHeld    bool
	unreadable    error
}

func scanRow(source sqldb.Row, r *pageRow) error {
	var (
		flags   int
		headers []byte
	)
	if err := source.Scan(&r.seq, &r.ID, &r.Topic, &r.orderKey, &flags, &r.size, &r.Key, &headers, &r.Value, &r.wasHeld, &r.behindHeld); err != nil {
		return err
	}
	r.Key, r.Value = present(r.Key, flags&hasKey != 0), present(r.Value, flags&hasValue != 0)
	if flags&^(hasKey|hasValue) != 0 || len(headers) > 0 && json.Unmarshal(headers, &r.Headers) != nil {
		r.unreadable = claim.Permanent(errors.New("the row is unreadable: upgrade if a newer release wrote it, else remove it"))
	}
	return nil
}

// present returns b as nil if it is not there, and otherwise as not nil.
func present(b []byte, there bool) []byte {
	if !there {
		return nil
	} else if b == nil {
		return []byte{}
	}
	return b
}

// readPage returns the first rows that wait, in order and whole.
func (r *relay) readPage() ([]pageRow, error) {
	rows, err := query(r, "page", scanRow, r.cfg.Name)
	var large []int64
	for i, bytes := 0, 0; i < len(rows); i++ {
		if row := &rows[i]; row.size > maxInline && !row.behindHeld {
			if bytes += row.size; len(large) == sqldb.MaxRows || len(large) > 0 && bytes > maxLargeBytes {
				rows = rows[:i]
				break
			}
			large = append(large, row.seq)
		}
	}
	if err != nil || len(large) == 0 {
		return rows, err
	}

	values := map[int64][]byte{}
	_, err = query(r, "values", func(source sqldb.Row, seq *int64) error {
		var value []byte
		err := source.Scan(seq, &value)
		values[*seq] = value
		return err
	}, r.rowsOf(large))
	for i := range rows {
		if row := &rows[i]; row.size > maxInline && !row.behindHeld {
			value, found := values[row.seq]
			if !found { // Another relay has been at it, so what follows may be out of date.
				return rows[:i], err
			}
			row.Value = value
		}
	}
	return rows, err
}

// page is what has become of the rows so far.
type page struct {
	sent     []int64
	refused  map[string][]int64 // by cause
	behind   []int64            // those that are to be held behind a refused row
	released []int64            // the keys whose held row has been sent
	failure  error              // the first that was no refusal
}

// publishPage sends a page in rounds, each with the first row of every key.
func (r *relay) publishPage() (moved bool, _ error) {
	rows, err := r.readPage()
	if err != nil {
		return false, err
	}
	p := page{refused: map[string][]int64{}}
	var queues [][]*pageRow // one for each key
	queueOf := make(map[int64]int, len(rows))
	for i := range rows {
		row := &rows[i]
		if row.behindHeld {
			p.behind = append(p.behind, row.seq)
		} else if q, known := queueOf[row.orderKey]; known {
			queues[q] = append(queues[q], row)
		} else {
			queueOf[row.orderKey], queues = len(queues), append(queues, []*pageRow{row})
		}
	}
	for len(queues) > 0 && r.ctx.Err() == nil {
		if queues = r.publishRound(queues, &p); len(queues) > 0 {
			if held, err := r.holdLease(); !held {
				p.failure = cmp.Or(p.failure, err)
				break
			}
		}
	}
	if err := r.record(&p); err != nil {
		return false, err
	}
	return len(p.sent)+len(p.refused)+len(p.behind) > 0, p.failure
}

// publishRound returns the queues that can go on.
func (r *relay) publishRound(queues [][]*pageRow, p *page) (next [][]*pageRow) {
	records := make([]Record, 0, len(queues))
	for _, q := range queues {
		if q[0].unreadable == nil {
			records = append(records, q[0].Record)
		}
	}
	errs := r.publish(records)
	for _, q := range queues {
		first, err := q[0], q[0].unreadable
		if err == nil {
			err, errs = errs[0], errs[1:]
		}
		switch {
		case err == nil:
			if p.sent = append(p.sent, first.seq); first.wasHeld {
				p.released = append(p.released, first.orderKey)
			}
			if len(q) > 1 {
				next = append(next, q[1:])
			}
		case claim.IsPermanent(err):
			cause := cmp.Or(text.Note(err), "refused")
			if p.refused[cause] = append(p.refused[cause], first.seq); !first.wasHeld && len(p.refused[cause]) == 1 && len(p.refused) <= 5 {
				r.cfg.Logger.Error("onceward: the broker refuses a row of the outbox, and its key waits: fix the cause, or see onceward outbox",
					"outbox", r.cfg.Name, "seq", first.seq, "topic", text.Line(first.Topic), "error", cause)
			}
			for _, row := range q[1:] {
				p.behind = append(p.behind, row.seq)
			}
		default:
			p.failure = cmp.Or(p.failure, err)
		}
	}
	return next
}

func (r *relay) publish(records []Record) []error {
	if len(records) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.work, callTimeout)
	defer cancel()
	errs := r.publisher.Publish(ctx, records)
	if len(errs) != len(records) {
		errs = slices.Repeat([]error{fmt.Errorf("the Publisher returned %d errors for %d records: return one for each", len(errs), len(records))}, len(records))
	}
	return errs
}

// record stores what has become of a page. It may stop anywhere: rows are then sent or
// refused again, and a key that is not released has its first row retried.
func (r *relay) record(p *page) error {
	if err := r.delete(p.sent); err != nil {
		return err
	}
	for cause, seqs := range p.refused {
		if err := r.execEach("hold", seqs, []byte(cause)); err != nil {
			return err
		}
	}
	slices.Sort(p.behind)
	if err := r.execEach("hold", p.behind, []byte(nil)); err != nil {
		return err
	}
	return r.execEach("release", p.released)
}

// delete takes rows without a gap between them as one range, which costs far less.
func (r *relay) delete(seqs []int64) error {
	if len(seqs) > 0 && r.db.Dialect != sqldb.MySQL {
		if first, last := slices.Min(seqs), slices.Max(seqs); last-first+1 == int64(len(seqs)) {
			_, err := r.exec("delete-range", r.cfg.Name, first, last)
			return err
		}
	}
	return r.execEach("delete", seqs)
}
