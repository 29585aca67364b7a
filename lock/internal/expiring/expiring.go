// Package expiring holds what a lock backend remembers of each request, and
// forgets it when the request's lease has passed without a call.
package expiring

import (
	"sync"
	"time"
)

// Table is safe for concurrent use. The zero value is empty.
type Table[V any] struct {
	// Expired, if set, is called on a goroutine of its own for each value that runs out.
	Expired func(V)

	mu      sync.Mutex // guards entries
	entries map[Key]*entry[V]
}

// Key is a lock's name and an owner.
type Key struct{ Name, Owner string }

type entry[V any] struct {
	value V
	until time.Time
	timer *time.Timer
}

// Touch returns the key's value, and keeps it for ttl from now. If there is none
// it stores create's, or reports false if create is nil.
func (t *Table[V]) Touch(key Key, ttl time.Duration, create func() V) (value V, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entries[key]
	if e == nil && create == nil {
		return value, false
	}
	if e == nil {
		if t.entries == nil {
			t.entries = map[Key]*entry[V]{}
		}
		e = &entry[V]{value: create()}
		e.timer = time.AfterFunc(ttl, func() { t.expire(key, e) })
		t.entries[key] = e
	}
	e.until = time.Now().Add(ttl)
	e.timer.Reset(ttl)
	return e.value, true
}

// Take removes the key's value and returns it.
func (t *Table[V]) Take(key Key) (value V, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entries[key]
	if e == nil {
		return value, false
	}
	e.timer.Stop()
	delete(t.entries, key)
	return e.value, true
}

func (t *Table[V]) expire(key Key, e *entry[V]) {
	t.mu.Lock()
	due := t.entries[key] == e && !time.Now().Before(e.until)
	if due {
		delete(t.entries, key)
	}
	t.mu.Unlock()
	if due && t.Expired != nil {
		t.Expired(e.value)
	}
}
