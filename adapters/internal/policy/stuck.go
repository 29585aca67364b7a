package policy

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/adapters"
)

const (
	// One message is logged again after logEvery, and one adapter writes at most
	// logBurst lines in that time.
	logEvery = 30 * time.Second
	logBurst = 20
	// quietWait is how long an ordinary wait goes unlogged.
	quietWait = 2 * time.Minute
	// maxRequeued bounds the entries of messages that are back at the broker.
	// The others are bounded by MaxPending.
	maxRequeued = 16384
)

// stuckTracker lists the messages that are stuck, and logs them at a bounded rate.
type stuckTracker struct {
	scope    string
	observer func(adapters.Event)
	logger   *slog.Logger
	requeued atomic.Int64 // how many entries have an expiry

	mu      sync.Mutex        // guards the fields below, and orders the events
	entries map[string]*entry // by position
	period  time.Time         // when the count of lines began
	lines   int
	// These count the lines that were left out, until logLeftOut reports them.
	unloggedLetters, unloggedStuck int
}

type entry struct {
	adapters.Stuck
	logged time.Time   // or when a line was left out
	shared bool        // its Since is in the store
	expiry *time.Timer // set while the message is back at the broker
}

// list returns the entries, oldest first.
func (t *stuckTracker) list() []adapters.Stuck {
	t.mu.Lock()
	defer t.mu.Unlock()
	var all []adapters.Stuck
	for _, e := range t.entries {
		all = append(all, e.Stuck)
	}
	slices.SortFunc(all, func(x, y adapters.Stuck) int {
		return cmp.Or(x.Since.Compare(y.Since), cmp.Compare(x.Position, y.Position))
	})
	return all
}

func (t *stuckTracker) removeRequeued() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.entries {
		if e.expiry != nil {
			t.delete(e)
		}
	}
}

// put returns how long the message has been listed, which is zero the first time, and whether
// share was called for it.
func (t *stuckTracker) put(s adapters.Stuck) (age time.Duration, shared bool) {
	t.mu.Lock()
	e := t.entries[s.Position]
	if e != nil {
		age, shared = time.Since(e.Since), e.shared
	} else {
		e = &entry{Stuck: adapters.Stuck{Since: time.Now()}}
		t.entries[s.Position] = e
	}
	t.stopExpiry(e)
	changed := s.Reason != e.Reason
	s.Since = e.Since
	e.Stuck = s
	if changed {
		e.logged = time.Time{}
		t.observe(adapters.EventStuck, s)
	}
	ordinary := (s.Reason == adapters.Busy || s.Reason == adapters.Postponed || s.Reason == adapters.Suspect) && time.Since(s.Since) < quietWait
	due := !ordinary && time.Since(e.logged) >= logEvery
	if due {
		e.logged, due = time.Now(), t.mayLog(&t.unloggedStuck)
	}
	t.mu.Unlock()
	if due {
		t.logStuck(s)
	}
	return age, shared
}

// share says that the store has an entry's Since. If that is earlier, it replaces the entry's.
func (t *stuckTracker) share(position string, since time.Time, earlier bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entries[position]
	if e == nil {
		return
	}
	if e.shared = true; earlier {
		t.observe(adapters.EventFreed, e.Stuck)
		e.Since = since
		t.observe(adapters.EventStuck, e.Stuck)
	}
}

// remove reports whether share was called for the entry.
func (t *stuckTracker) remove(position string) (shared bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entries[position]
	if e != nil {
		t.delete(e)
	}
	return e != nil && e.shared
}

// removeAfter keeps the entry of a requeued message for d, or until it is put again.
func (t *stuckTracker) removeAfter(position string, d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entries[position]
	if e == nil || e.expiry != nil {
		return
	}
	if t.requeued.Load() >= maxRequeued {
		t.delete(e)
		return
	}
	t.requeued.Add(1)
	var expiry *time.Timer
	expiry = time.AfterFunc(d, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if e.expiry == expiry {
			t.delete(e)
		}
	})
	e.expiry = expiry
}

// delete and stopExpiry need t.mu.
func (t *stuckTracker) delete(e *entry) {
	t.stopExpiry(e)
	delete(t.entries, e.Position)
	t.observe(adapters.EventFreed, e.Stuck)
}

func (t *stuckTracker) stopExpiry(e *entry) {
	if e.expiry != nil {
		e.expiry.Stop()
		e.expiry = nil
		t.requeued.Add(-1)
	}
}

func (t *stuckTracker) observe(kind adapters.EventKind, s adapters.Stuck) {
	if t.observer != nil {
		t.observer(adapters.Event{Kind: kind, Scope: t.scope, Stuck: s})
	}
}
