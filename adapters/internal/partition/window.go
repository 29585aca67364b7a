package partition

import (
	"time"

	"github.com/onceward/onceward/adapters/internal/policy"
)

// entry is one delivered record that is not yet committed.
type entry[M any] struct {
	// The window's fields.
	offset  int64
	size    int
	key     string
	ordered bool      // it waits for the earlier records of its key
	prev    *entry[M] // the unsettled record of its key that it waits for
	next    *entry[M] // the one that waits for it
	settled bool
	started bool // the runner has it: it is being tried, or waits for a retry

	// The runner's fields.
	job      *policy.Job[M] // nil once settled
	arrived  time.Time      // set only for batches
	tried    bool
	stage    stage
	retry    *time.Timer
	nextGate chan bool // set if next was claimed early; tells it whether to go on
}

// window holds a partition's records from the commit on, in the order of
// delivery, since offsets have gaps. It says which may run and what to commit.
type window[M any] struct {
	strict               bool // all records share one order
	maxRecords, maxBytes int

	entries []*entry[M]
	bytes   int                  // of the entries that are not settled
	last    map[string]*entry[M] // the latest unsettled entry of each key
	ready   []*entry[M]          // those that may be tried now

	waiting, waitingBytes int // of the entries that the runner does not have
}

// hasRoom lets the last record exceed maxBytes, so that one of any size fits.
func (w *window[M]) hasRoom() bool { return len(w.entries) < w.maxRecords && w.bytes < w.maxBytes }

func (w *window[M]) add(r Record) *entry[M] {
	e := &entry[M]{offset: r.Offset, size: r.Size, ordered: w.strict || r.Key != nil}
	if !w.strict {
		e.key = string(r.Key)
	}
	w.entries = append(w.entries, e)
	w.bytes += e.size
	w.waiting, w.waitingBytes = w.waiting+1, w.waitingBytes+e.size
	if e.ordered {
		if w.last == nil {
			w.last = map[string]*entry[M]{}
		}
		before := w.last[e.key]
		w.last[e.key] = e
		if before != nil {
			before.next, e.prev = e, before
			return e
		}
	}
	w.ready = append(w.ready, e)
	return e
}

// pass takes an offset that needs no handler. It reports whether all before it is settled.
func (w *window[M]) pass(offset int64) (moved bool) {
	if len(w.entries) == 0 {
		return true
	}
	if last := w.entries[len(w.entries)-1]; last.settled {
		last.offset = offset
	} else {
		w.entries = append(w.entries, &entry[M]{offset: offset, settled: true})
	}
	return false
}

// setStarted says that the runner has taken e, or has given it back.
func (w *window[M]) setStarted(e *entry[M], started bool) {
	if e.started = started; started {
		w.waiting, w.waitingBytes = w.waiting-1, w.waitingBytes-e.size
	} else {
		w.waiting, w.waitingBytes = w.waiting+1, w.waitingBytes+e.size
	}
}

// retry takes back a record that the runner had, and that waits for no other.
func (w *window[M]) retry(e *entry[M]) {
	w.setStarted(e, false)
	w.ready = append(w.ready, e)
}

// settle returns the offset to commit, if e lets it move.
//
// e may settle before its predecessor, if it was in one batch with that or is a
// duplicate that was claimed early. Its successor then waits for that predecessor.
func (w *window[M]) settle(e *entry[M]) (offset int64, moved bool) {
	e.settled = true
	w.bytes -= e.size
	if e.prev != nil {
		e.prev.next = e.next
	}
	switch {
	case e.next != nil:
		if e.next.prev = e.prev; e.prev == nil && !e.next.started {
			w.ready = append(w.ready, e.next)
		}
	case e.prev != nil:
		w.last[e.key] = e.prev
	case e.ordered:
		delete(w.last, e.key)
	}
	e.key, e.prev, e.next = "", nil, nil
	for len(w.entries) > 0 && w.entries[0].settled {
		offset, moved = shift(&w.entries).offset+1, true
	}
	return offset, moved
}

func shift[T any](queue *[]*T) *T {
	first := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	return first
}
