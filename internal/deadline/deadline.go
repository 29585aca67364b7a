// Package deadline is context.WithDeadline for calls that nearly always end long
// before it. The timer, and the link to the parent, are made only when somebody
// asks for Done.
package deadline

import (
	"context"
	"sync"
	"time"
)

// Context is a context.Context. Call Cancel when the call has returned.
type Context struct {
	parent context.Context
	at     time.Time

	mu        sync.Mutex // guards the fields below
	made      context.Context
	cancel    context.CancelFunc
	cancelled bool
}

// At returns a Context that ends with the parent, or at the given time.
func At(parent context.Context, at time.Time) *Context { return &Context{parent: parent, at: at} }

// Cancel ends the Context.
func (c *Context) Cancel() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancelled = true; c.made != nil {
		c.cancel()
	}
}

// current returns the standard context if it is made, or else the parent. With
// force, or once the Context has ended, it makes it.
func (c *Context) current(force bool) context.Context {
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
func (c *Context) Deadline() (time.Time, bool) {
	if at, ok := c.parent.Deadline(); ok && at.Before(c.at) {
		return at, true
	}
	return c.at, true
}

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.current(true).Done() }

// Err implements context.Context.
func (c *Context) Err() error { return c.current(false).Err() }

// Value implements context.Context.
func (c *Context) Value(key any) any { return c.current(false).Value(key) }
