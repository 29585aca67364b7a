// Package keyqueue lines up the callers in one process that want the same key, so
// that only the first of them talks to the server.
package keyqueue

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"
)

// Forever is the maxWait of a caller that waits until its context ends.
const Forever time.Duration = -1

// ErrTaken says that the caller's maxWait ran out while the key was taken.
var ErrTaken = errors.New("taken")

// Table holds a line for each key in use. The zero Table is ready. A line is as
// long as the number of goroutines blocked in Enter. T is the result that
// a leader can share with everyone behind it.
type Table[T any] struct {
	mu    sync.Mutex
	lines map[string]*Lead[T]
}

// Lead is the place at the head of a line.
type Lead[T any] struct {
	table *Table[T]
	key   string

	// Guarded by table.mu.
	taken   bool
	waiters *list.List // of *waiter[T]; nil until somebody waits
}

type waiter[T any] struct {
	timedOut bool // guarded by Table.mu
	woken    chan wake[T]
}

type wake[T any] struct {
	lead   *Lead[T]
	result *T
	err    error
}

// Enter returns one of three things: the lead, the result that an earlier leader shared,
// or an error (ErrTaken or the context's).
//
// maxWait only runs out once a leader has called Taken. Until then nobody
// knows whether the key is taken, free or out of reach.
func (t *Table[T]) Enter(ctx context.Context, key string, maxWait time.Duration) (*Lead[T], *T, error) {
	t.mu.Lock()
	line := t.lines[key]
	switch {
	case line == nil:
		if t.lines == nil {
			t.lines = map[string]*Lead[T]{}
		}
		line = &Lead[T]{table: t, key: key}
		t.lines[key] = line
		t.mu.Unlock()
		return line, nil, nil
	case line.taken && maxWait == 0:
		t.mu.Unlock()
		return nil, nil, ErrTaken
	case line.waiters == nil:
		line.waiters = list.New()
	}
	place := line.waiters.PushBack(&waiter[T]{timedOut: maxWait == 0, woken: make(chan wake[T], 1)})
	t.mu.Unlock()
	got := line.wait(ctx, place, maxWait)
	return got.lead, got.result, got.err
}

func (l *Lead[T]) wait(ctx context.Context, place *list.Element, maxWait time.Duration) wake[T] {
	w := place.Value.(*waiter[T])
	var timeout <-chan time.Time
	if maxWait > 0 {
		timeout = time.After(maxWait)
	}
	for {
		select {
		case got := <-w.woken:
			return got
		case <-timeout:
		case <-ctx.Done():
		}
		l.table.mu.Lock()
		w.timedOut = true
		switch {
		case len(w.woken) > 0:
		case ctx.Err() != nil:
			l.wake(place, wake[T]{err: ctx.Err()})
		case l.taken:
			l.wake(place, wake[T]{err: ErrTaken})
		}
		l.table.mu.Unlock()
	}
}

// wake needs table.mu.
func (l *Lead[T]) wake(place *list.Element, with wake[T]) {
	l.waiters.Remove(place).(*waiter[T]).woken <- with
}

func (l *Lead[T]) first() *list.Element {
	if l.waiters == nil {
		return nil
	}
	return l.waiters.Front()
}

// Taken says that the key is held, by this leader or by another process.
func (l *Lead[T]) Taken() {
	l.table.mu.Lock()
	defer l.table.mu.Unlock()
	if l.taken {
		return
	}
	l.taken = true
	for place := l.first(); place != nil; {
		next := place.Next()
		if place.Value.(*waiter[T]).timedOut {
			l.wake(place, wake[T]{err: ErrTaken})
		}
		place = next
	}
}

// Leave gives up the lead. With a result, every waiter gets it and the line ends.
// Without, the first waiter leads.
func (l *Lead[T]) Leave(result *T) {
	l.table.mu.Lock()
	defer l.table.mu.Unlock()
	if first := l.first(); first != nil && result == nil {
		l.taken = false
		l.wake(first, wake[T]{lead: l})
		return
	}
	for place := l.first(); place != nil; place = l.first() {
		l.wake(place, wake[T]{result: result})
	}
	delete(l.table.lines, l.key)
}
