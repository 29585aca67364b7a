package partition

import (
	"time"

	"github.com/onceward/onceward/adapters/internal/delivery"
)

// entry is one delivered record that is not yet committed.
type entry[M any] struct {
	// The window's fields.
	offset  int64
	size    int
	key     string
	ordered bool      // it waits for the earlier records of its key
	next    *entry[M] // the record of its key that waits for it
	settled bool
	started bool // the runner has it: it is being tried, or waits for a retry

	// The runner's fields.
	job      *delivery.Job[M] // nil once settled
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
	if e.ordered {
		if w.last == nil {
			w.last = map[string]*entry[M]{}
		}
		before := w.last[e.key]
		w.last[e.key] = e
		if before != nil {
			before.next = e
			return e
		}
	}
	w.ready = append(w.ready, e)
	return e
}

// isEarly reports whether e was claimed ahead of a predecessor that is still not
// settled.
func (w *window[M]) isEarly(e *entry[M]) bool { return w.strict && e != w.entries[0] }

// settle returns the offset to commit, if e lets it move.
func (w *window[M]) settle(e *entry[M]) (offset int64, moved bool) {
	e.settled = true
	w.bytes -= e.size
	if !w.strict {
		w.readyNext(e)
	}
	for len(w.entries) > 0 && w.entries[0].settled {
		first := shift(&w.entries)
		offset, moved = first.offset+1, true
		// In strict order a duplicate that was claimed early can settle before its
		// predecessor. Its successor must wait for both, so it is readied only here.
		if w.strict {
			w.readyNext(first)
		}
	}
	return offset, moved
}

// readyNext lets the record that waits for e be tried.
func (w *window[M]) readyNext(e *entry[M]) {
	if e.next == nil && e.ordered {
		delete(w.last, e.key)
	} else if e.next != nil && !e.next.started {
		w.ready = append(w.ready, e.next)
	}
	e.key = ""
}

func shift[T any](queue *[]*T) *T {
	first := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	return first
}
