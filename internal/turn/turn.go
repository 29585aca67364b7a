// Package turn lets the adapters and the scheduler, from inside a guarded
// handler, read the claim's history and say how it is to be released.
package turn

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/onceward/onceward/dedup"
)

// Key is the context key of the *Turn.
type Key struct{}

// Turn is one acquired claim. Only the handler's own goroutine changes it.
type Turn struct {
	ID string
	// Claimed is the history as acquired. It does not change.
	Claimed dedup.History
	// Tx is nil unless the store offers transactions.
	Tx dedup.Transaction

	// Next is what the release starts from.
	Next dedup.History
	// Declined says that no user code ran. The release takes the attempt back,
	// and the outcome is NotRun.
	Declined bool
	// Excused says that the error is not to be counted as a failure.
	Excused bool
}

// ErrDeclined is what a handler returns after Decline.
var ErrDeclined = errors.New("the claim was given back unused")

// From returns the innermost Turn, or nil.
func From(ctx context.Context) *Turn {
	t, _ := ctx.Value(Key{}).(*Turn)
	return t
}

// Decline sets Declined and returns ErrDeclined.
func (t *Turn) Decline() error {
	t.Declined = true
	return ErrDeclined
}

// Panic is a recovered panic.
type Panic struct {
	Value string
	Stack []byte
}

func (p *Panic) Error() string { return "panic: " + p.Value }

// Run calls fn and turns a panic into a *Panic, which interrupts the turn.
func (t *Turn) Run(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			t.Next.Interrupted = true
			err = &Panic{Value: fmt.Sprint(value), Stack: debug.Stack()}
		}
	}()
	return fn()
}
