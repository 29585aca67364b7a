package redisx

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/watchdog"
	"github.com/onceward/onceward/lock"
)

const (
	maxBatch  = 512 // commands in one pipeline
	maxQueued = 128 // pipelines that wait to be sent to one primary
)

// Two pipelines to a primary start at once. A further one, up to maxSenders, starts
// only some time after the last. Otherwise the first few commands of a burst would
// take every sender, and the rest would wait out their round trips.
const (
	eagerSenders = 2
	maxSenders   = 8
	spacing      = 400 * time.Microsecond
)

var errOverloaded = fmt.Errorf("%d commands already wait for this Redis", maxBatch*maxQueued)

type op struct {
	ctx     context.Context
	key     string
	cmd     redis.Cmder
	confirm bool
	err     error // set by the sender
}

// heedAfter is how long a caller waits for its batch alone, before it also watches
// its context. That costs more than the rest of a call, and is seldom needed.
const heedAfter = 10 * time.Millisecond

type batch struct {
	ops   []*op
	soon  chan struct{} // closed when it is done, or after heedAfter
	timer *time.Timer
	done  chan struct{}
	ended atomic.Bool
}

func newBatch() *batch {
	b := &batch{soon: make(chan struct{}), done: make(chan struct{})}
	b.timer = time.AfterFunc(heedAfter, func() { close(b.soon) })
	return b
}

func (b *batch) end() {
	b.ended.Store(true)
	close(b.done)
	if b.timer.Stop() {
		close(b.soon)
	}
}

// lane queues the commands for one primary. A command goes out at once if a
// sender is free. Those that arrive while none is share the next pipeline.
type lane struct {
	pipe *Pipe

	mu      sync.Mutex // guards the fields below
	queue   []*batch
	senders int
	sent    time.Time // when the latest pipeline started
}

func (l *lane) do(o *op) error {
	l.mu.Lock()
	if n := len(l.queue); n == 0 || len(l.queue[n-1].ops) == maxBatch {
		if n == maxQueued {
			l.queue = slices.DeleteFunc(l.queue, (*batch).abandoned)
		}
		if len(l.queue) == maxQueued {
			l.mu.Unlock()
			return errOverloaded
		}
		l.queue = append(l.queue, newBatch())
	}
	b := l.queue[len(l.queue)-1]
	b.ops = append(b.ops, o)
	if l.senders < eagerSenders || l.senders < maxSenders && time.Since(l.sent) >= spacing {
		l.senders++
		go l.drain(l.shift())
	}
	l.mu.Unlock()

	if <-b.soon; b.ended.Load() {
		return o.err
	}
	select {
	case <-b.done:
		return o.err
	case <-o.ctx.Done():
		return o.ctx.Err()
	}
}

func (b *batch) abandoned() bool {
	return !slices.ContainsFunc(b.ops, func(o *op) bool { return o.ctx.Err() == nil })
}

// drain sends pipelines until the queue is empty.
func (l *lane) drain(b *batch) {
	var live []*op
	for ; b != nil; b = l.next() {
		live = slices.Grow(live[:0], len(b.ops))
		for _, o := range b.ops {
			if o.err = o.ctx.Err(); o.err == nil {
				live = append(live, o)
			}
		}
		if len(live) > 0 {
			l.pipe.send(live)
		}
		b.end()
	}
}

func (l *lane) next() *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) == 0 {
		l.senders--
		return nil
	}
	return l.shift()
}

// shift needs l.mu.
func (l *lane) shift() *batch {
	b := l.queue[0]
	l.sent = time.Now()
	l.queue = slices.Delete(l.queue, 0, 1)
	return b
}

func (p *Pipe) send(ops []*op) {
	start := time.Now()
	if p.cluster != nil && p.cfg.Replicas > 0 {
		p.sendToPrimaries(ops)
	} else if o := ops[0]; len(ops) == 1 && !o.confirm {
		o.err = p.client.Process(context.Background(), o.cmd) // A pipeline of one costs more.
	} else {
		p.exchange(p.client, ops, false)
	}
	if p.cfg.Observer != nil {
		event := lock.BackendEvent{Backend: "redis", Calls: len(ops), Duration: time.Since(start)}
		for _, o := range ops {
			if !answered(o.err) && !redis.HasErrorPrefix(o.err, "NOSCRIPT") {
				event.Err = o.err
			}
		}
		p.cfg.Observer(event)
	}
}

// exchange sends one pipeline. WAIT counts only the writes of its own
// connection, so it travels in the same one.
func (p *Pipe) exchange(client redis.Cmdable, ops []*op, asking bool) {
	ctx := context.Background() // Callers come and go. The client's timeouts bound it.
	pipeline, confirm := client.Pipeline(), false
	for _, o := range ops {
		if asking {
			pipeline.Do(ctx, "asking")
		}
		_ = pipeline.Process(ctx, o.cmd) // This only queues.
		confirm = confirm || o.confirm
	}
	var wait *redis.Cmd
	if confirm {
		wait = pipeline.Do(ctx, "wait", p.cfg.Replicas, watchdog.Millis(p.cfg.ReplicaTimeout))
	}
	_, _ = pipeline.Exec(ctx) // Each command has its own error.

	var shortfall error
	if confirm {
		if n, err := wait.Int(); err != nil {
			shortfall = fmt.Errorf("%w: %w", ErrUnconfirmed, err)
		} else if n < p.cfg.Replicas {
			shortfall = fmt.Errorf("%w: %d of %d within %v", ErrUnconfirmed, n, p.cfg.Replicas, p.cfg.ReplicaTimeout)
		}
	}
	for _, o := range ops {
		o.err = o.cmd.Err()
		if o.confirm && shortfall != nil && answered(o.err) {
			o.err = shortfall
		}
	}
}

func answered(err error) bool {
	return err == nil || err == redis.Nil //nolint:errorlint // go-redis never wraps it.
}
