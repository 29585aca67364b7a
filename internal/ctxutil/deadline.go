package ctxutil

import (
	"context"
	"sync"
	"time"
)

// DeadlineContext is context.WithDeadline for calls that nearly always end long
// before it. The timer, and the link to the parent, are made only when somebody
// asks for Done. Call Cancel when the call has returned.
type DeadlineContext struct {
	parent context.Context
	at     time.Time

	mu        sync.Mutex // guards the fields below
	made      context.Context
	cancel    context.CancelFunc
	cancelled bool
}

// LazyDeadline returns a context that ends with the parent, or at the given time.
func LazyDeadline(parent context.Context, at time.Time) *DeadlineContext {
	return &DeadlineContext{parent: parent, at: at}
}

// Cancel ends the context.
func (c *DeadlineContext) Cancel() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancelled = true; c.made != nil {
		c.cancel()
	}
}

// current returns the standard context if it is made, or else the parent. With
// force, or once the context has ended, it makes it.
func (c *DeadlineContext) current(force bool) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made == nil {
		if !force && !c.cancelled && time.Until(c.at) > 0 && c.parent.Err() == nil {
			return c.parent
		}
		if c.made, c.cancel = context.WithDeadline(c.parent, c.at); c.cancelled {
			c.cancel()
		}
	}
	return c.made
}

// Deadline implements context.Context.
func (c *DeadlineContext) Deadline() (time.Time, bool) {
	if at, ok := c.parent.Deadline(); ok && at.Before(c.at) {
		return at, true
	}
	return c.at, true
}

// Done implements context.Context.
func (c *DeadlineContext) Done() <-chan struct{} { return c.current(true).Done() }

// Err implements context.Context.
func (c *DeadlineContext) Err() error { return c.current(false).Err() }

// Value implements context.Context.
func (c *DeadlineContext) Value(key any) any { return c.current(false).Value(key) }
