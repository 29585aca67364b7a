package nats

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/adapters/internal/policy"
)

// collector gathers the messages of one Run into batches. Each message has a goroutine
// that waits in try, and answers the server itself.
type collector struct {
	*Handler
	ctx, work context.Context // as for settle
	arrivals  chan *waiter
	retries   chan []*waiter // what is left of a batch and is to run again at once
	running   sync.WaitGroup

	// Only loop uses these.
	queue []*waiter
	bytes int // of the queue
}

// waiter is a message that waits for its batch's result.
type waiter struct {
	job         *policy.Job[jetstream.Msg]
	size        int
	due         time.Time // when its batch is to wait no longer
	workerFreed func()
	step        chan policy.Step
}

func (h *Handler) newCollector(ctx, work context.Context) *collector {
	c := &collector{Handler: h, ctx: ctx, work: work, arrivals: make(chan *waiter), retries: make(chan []*waiter)}
	c.running.Go(c.loop)
	return c
}

// try is a tryFunc.
func (c *collector) try(job *policy.Job[jetstream.Msg], workerFreed func()) (_ policy.Step, tried bool) {
	w := &waiter{job: job, size: size(job.Msg), due: time.Now().Add(c.policy.BatchWait), workerFreed: workerFreed, step: make(chan policy.Step, 1)}
	select {
	case c.arrivals <- w:
		step, tried := <-w.step
		return step, tried
	case <-c.ctx.Done():
		return policy.Step{}, false
	}
}

func size(m jetstream.Msg) int {
	n := len(m.Data())
	for name, values := range m.Headers() {
		for _, value := range values {
			n += len(name) + len(value)
		}
	}
	return n
}

func (c *collector) loop() {
	defer func() { dismiss(c.queue) }()
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for timedFor := (*waiter)(nil); ; {
		var workers chan struct{}
		if len(c.queue) > 0 {
			first := c.queue[0]
			if wait := time.Until(first.due); wait <= 0 || c.policy.FillsBatch(len(c.queue), c.bytes) {
				workers = c.workers
			} else if timedFor != first {
				timedFor = first
				timer.Reset(wait)
			}
		}
		select {
		case w := <-c.arrivals:
			c.queue, c.bytes = append(c.queue, w), c.bytes+w.size
		case retries := <-c.retries:
			for _, w := range retries {
				w.due, c.bytes = time.Time{}, c.bytes+w.size
			}
			c.queue = append(retries, c.queue...)
		case workers <- struct{}{}:
			if c.ctx.Err() != nil {
				<-c.workers
				return
			}
			jobs, waiters := c.nextBatch()
			c.running.Go(func() { c.run(jobs, waiters) })
		case <-timer.C:
		case <-c.ctx.Done():
			return
		}
	}
}

// nextBatch takes the first in the queue, and those that may run with it.
func (c *collector) nextBatch() (jobs []*policy.Job[jetstream.Msg], waiters []*waiter) {
	var b policy.Builder[jetstream.Msg]
	c.queue = slices.DeleteFunc(c.queue, func(w *waiter) bool {
		added := b.Add(w.job, w.size)
		if added {
			waiters, c.bytes = append(waiters, w), c.bytes-w.size
		}
		return added
	})
	return b.Jobs, waiters
}

// run needs a worker. It frees it early for the marks, and for a dead letter.
func (c *collector) run(jobs []*policy.Job[jetstream.Msg], waiters []*waiter) {
	try := c.policy.ClaimBatch(c.work, jobs, nil)
	succeeded := try.Handle()
	if !succeeded {
		try.Record()
	}
	<-c.workers
	if succeeded {
		try.Record()
	}
	for _, w := range waiters { // Only now, so that the next fetch does not compete with the next claim.
		w.workerFreed()
	}

	var retries []*waiter
	for i, step := range try.Finish() {
		if step.AtOnce() {
			retries = append(retries, waiters[i])
		} else {
			waiters[i].step <- step
		}
	}
	if len(retries) > 0 {
		select {
		case c.retries <- retries:
		case <-c.ctx.Done():
			dismiss(retries)
		}
	}
}

func dismiss(waiters []*waiter) {
	for _, w := range waiters {
		close(w.step)
	}
}
