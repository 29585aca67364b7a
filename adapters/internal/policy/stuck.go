package policy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/internal/claim"
	"github.com/onceward/onceward/internal/text"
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
}

type entry struct {
	adapters.Stuck
	logged time.Time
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

func (t *stuckTracker) put(s adapters.Stuck) {
	t.mu.Lock()
	e := t.entries[s.Position]
	if e == nil {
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
	due := !ordinary && time.Since(e.logged) >= logEvery && t.mayLog()
	if due {
		e.logged = time.Now()
	}
	t.mu.Unlock()
	if due {
		t.logStuck(s)
	}
}

func (t *stuckTracker) remove(position string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[position]; e != nil {
		t.delete(e)
	}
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

// delete, stopExpiry and mayLog need t.mu.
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

func (t *stuckTracker) mayLog() bool {
	if time.Since(t.period) >= logEvery {
		t.period, t.lines = time.Now(), 0
	}
	t.lines++
	return t.lines <= logBurst
}

func (t *stuckTracker) observe(kind adapters.EventKind, s adapters.Stuck) {
	if t.observer != nil {
		t.observer(adapters.Event{Kind: kind, Scope: t.scope, Stuck: s})
	}
}

func (t *stuckTracker) logStuck(s adapters.Stuck) {
	args := t.scope + " " + text.ID(s.ID)
	level, remedy := slog.LevelWarn, "see who runs it and why: onceward inspect "+args
	switch s.Reason {
	case adapters.Held:
		level, remedy = slog.LevelError, "set Config.DeadLetter, or skip the message: onceward skip "+args+" or run it again: onceward forget "+args
	case adapters.Failing:
		level, remedy = slog.LevelError, "it is retried; fix the cause, or skip the message: onceward skip "+args
	case adapters.Undeliverable:
		level, remedy = slog.LevelError, "fix the dead-letter destination, or skip the message: onceward skip "+args
	case adapters.Suspect:
		remedy = "it waits for another message that is suspected of causing crashes; if that one hangs, set the guard's Timeout"
	case adapters.BreakerOpen:
		remedy = "bring the handler's downstream back; if it is there and the message is at fault, skip it: onceward skip " + args
	case adapters.Unavailable:
		remedy = "bring the store back; the message waits"
	}
	t.log(level, "onceward: a message is stuck", s.Position, s.ID, s.Err,
		slog.String("reason", string(s.Reason)), slog.Time("since", s.Since), slog.String("remedy", remedy))
}

func (t *stuckTracker) logDeadLetter(f adapters.Failure) {
	t.mu.Lock()
	due := t.mayLog()
	t.mu.Unlock()
	if due {
		t.log(slog.LevelWarn, "onceward: a message was dead-lettered", f.Position, f.ID, f.Err, slog.Int("attempts", f.Attempts))
	}
}

func (t *stuckTracker) log(level slog.Level, msg, position, id string, err error, more ...slog.Attr) {
	attrs := []slog.Attr{slog.String("scope", t.scope), slog.String("position", position), slog.String("id", text.ID(id))}
	if err != nil {
		attrs = append(attrs, slog.String("error", text.Note(err)))
	}
	if panicked, ok := errors.AsType[*claim.PanicError](err); ok {
		more = append(more, slog.String("stack", string(panicked.Stack)))
	}
	t.logger.LogAttrs(context.Background(), level, msg, append(attrs, more...)...)
}
