package delivery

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
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/turn"
)

const (
	// One message is logged again after logEvery, and one adapter writes at most
	// logBurst lines in that time.
	logEvery = 30 * time.Second
	logBurst = 20
	// quietWait is how long an ordinary wait goes unlogged.
	quietWait = 2 * time.Minute
	// maxLingering bounds the entries of messages that are back at the broker.
	// The others are bounded by MaxPending.
	maxLingering = 16384
)

// Board lists the messages that are stuck, and logs them at a bounded rate.
type Board struct {
	scope     string
	observer  func(adapters.Event)
	logger    *slog.Logger
	lingering atomic.Int64

	mu      sync.Mutex        // guards the fields below, and orders the events
	entries map[string]*entry // by position
	period  time.Time         // when the count of lines began
	lines   int
}

type entry struct {
	adapters.Stuck
	logged time.Time
	expiry *time.Timer // set while it lingers
}

// Stuck returns the entries, oldest first. The observer must not call it.
func (b *Board) Stuck() []adapters.Stuck {
	b.mu.Lock()
	defer b.mu.Unlock()
	var all []adapters.Stuck
	for _, e := range b.entries {
		all = append(all, e.Stuck)
	}
	slices.SortFunc(all, func(x, y adapters.Stuck) int {
		return cmp.Or(x.Since.Compare(y.Since), cmp.Compare(x.Position, y.Position))
	})
	return all
}

// Sweep frees the entries that linger.
func (b *Board) Sweep() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.entries {
		if e.expiry != nil {
			b.remove(e)
		}
	}
}

func (b *Board) put(s adapters.Stuck) {
	b.mu.Lock()
	e := b.entries[s.Position]
	if e == nil {
		e = &entry{Stuck: adapters.Stuck{Since: time.Now()}}
		b.entries[s.Position] = e
	}
	b.endLinger(e)
	changed := s.Reason != e.Reason
	s.Since = e.Since
	e.Stuck = s
	if changed {
		e.logged = time.Time{}
		b.observe(adapters.EventStuck, s)
	}
	ordinary := (s.Reason == adapters.Busy || s.Reason == adapters.Postponed) && time.Since(s.Since) < quietWait
	due := !ordinary && time.Since(e.logged) >= logEvery && b.mayLog()
	if due {
		e.logged = time.Now()
	}
	b.mu.Unlock()
	if due {
		b.logStuck(s)
	}
}

func (b *Board) free(position string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.entries[position]; e != nil {
		b.remove(e)
	}
}

func (b *Board) linger(position string, d time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.entries[position]
	if e == nil || e.expiry != nil {
		return
	}
	if b.lingering.Load() >= maxLingering {
		b.remove(e)
		return
	}
	b.lingering.Add(1)
	var expiry *time.Timer
	expiry = time.AfterFunc(d, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if e.expiry == expiry {
			b.remove(e)
		}
	})
	e.expiry = expiry
}

// remove, endLinger and mayLog need b.mu.
func (b *Board) remove(e *entry) {
	b.endLinger(e)
	delete(b.entries, e.Position)
	b.observe(adapters.EventFreed, e.Stuck)
}

func (b *Board) endLinger(e *entry) {
	if e.expiry != nil {
		e.expiry.Stop()
		e.expiry = nil
		b.lingering.Add(-1)
	}
}

func (b *Board) mayLog() bool {
	if time.Since(b.period) >= logEvery {
		b.period, b.lines = time.Now(), 0
	}
	b.lines++
	return b.lines <= logBurst
}

func (b *Board) observe(kind adapters.EventKind, s adapters.Stuck) {
	if b.observer != nil {
		b.observer(adapters.Event{Kind: kind, Scope: b.scope, Stuck: s})
	}
}

func (b *Board) logStuck(s adapters.Stuck) {
	args := b.scope + " " + text.ID(s.ID)
	level, remedy := slog.LevelWarn, "see who runs it and why: onceward inspect "+args
	switch s.Reason {
	case adapters.Held:
		level, remedy = slog.LevelError, "set Config.DeadLetter, or pass over it: onceward skip "+args+" or run it again: onceward forget "+args
	case adapters.Failing:
		level, remedy = slog.LevelError, "it is retried; mend the cause, or pass over it: onceward skip "+args
	case adapters.Undeliverable:
		level, remedy = slog.LevelError, "mend the dead-letter destination, or pass over it: onceward skip "+args
	case adapters.Unavailable:
		remedy = "bring the store back; the message waits"
	}
	b.log(level, "onceward: a message is stuck", s.Position, s.ID, s.Err,
		slog.String("reason", string(s.Reason)), slog.Time("since", s.Since), slog.String("remedy", remedy))
}

func (b *Board) logDeadLetter(f adapters.Failure) {
	b.mu.Lock()
	due := b.mayLog()
	b.mu.Unlock()
	if due {
		b.log(slog.LevelWarn, "onceward: a message was dead-lettered", f.Position, f.ID, f.Err, slog.Int("attempts", f.Attempts))
	}
}

func (b *Board) log(level slog.Level, msg, position, id string, err error, more ...slog.Attr) {
	attrs := []slog.Attr{slog.String("scope", b.scope), slog.String("position", position), slog.String("id", text.ID(id))}
	if err != nil {
		attrs = append(attrs, slog.String("error", text.Note(err)))
	}
	if panicked, ok := errors.AsType[*turn.Panic](err); ok {
		more = append(more, slog.String("stack", string(panicked.Stack)))
	}
	b.logger.LogAttrs(context.Background(), level, msg, append(attrs, more...)...)
}
