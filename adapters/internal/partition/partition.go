// Package partition runs the records of one Kafka partition through the delivery
// policy. It keeps their order, bounds the work that is pending, and says what to
// commit. It knows no Kafka client: M is the client's record type.
package partition

import (
	"context"
	"time"

	"github.com/onceward/onceward/adapters/internal/delivery"
	"github.com/onceward/onceward/internal/ctxutil"
)

// Record is what the runner needs to know of a record.
type Record struct {
	Offset int64
	// Key is nil for a record that has none.
	Key []byte
	// Size is the bytes of its key, value and headers.
	Size int
}

// Config is what an adapter passes to Run.
type Config[M any] struct {
	Policy   *delivery.Policy[M]
	Describe func(M) Record
	// Commit is told, in rising order, each offset below which every record is
	// settled. It must not block.
	Commit func(offset int64)
}

// stage is how far a try has come. It decides whether the try takes up a worker.
type stage int

const (
	idle          stage = iota
	handling            // its claim or its handler is under way
	marking             // its handler has succeeded, and the mark is under way
	deadLettering       // it is given up, and its dead letter may be under way
	stages
)

// progress is a worker's report. At the stage idle the try is over, with step.
type progress[M any] struct {
	entry *entry[M]
	stage stage
	step  delivery.Step
}

// assignment is a try for a worker. If gate is non-nil, the worker claims now but
// runs the handler only after gate yields true.
type assignment[M any] struct {
	entry *entry[M]
	gate  <-chan bool
}

// runner's fields belong to Run's goroutine. The workers and the timers report to
// it on the channels.
type runner[M any] struct {
	Config[M]
	work context.Context // the handlers'

	window   window[M]
	inStage  [stages]int // how many tries are at each stage but idle
	draining bool
	fatal    error

	assignments chan assignment[M] // to a worker that has nothing to do
	progress    chan progress[M]
	due         chan *entry[M] // its pause is over
}

// Run takes records until ctx ends or the channel is closed, which is how an
// adapter says that the partition is no longer its own. Running handlers then get
// the policy's Grace before they are cancelled, and Run waits for them.
//
// It returns an error, after the same draining, only if the store refuses its settings.
func Run[M any](ctx context.Context, cfg Config[M], records <-chan M) error {
	policy := cfg.Policy
	owned, disown := context.WithCancel(ctx)
	work, cancel := ctxutil.Graceful(owned, policy.Grace)
	defer cancel()
	r := &runner[M]{
		Config: cfg, work: work,
		window:      window[M]{strict: policy.Concurrency == 1, maxRecords: policy.MaxPending, maxBytes: policy.MaxPendingBytes},
		assignments: make(chan assignment[M]),
		progress:    make(chan progress[M], 2*policy.Concurrency),
		due:         make(chan *entry[M], policy.MaxPending),
	}
	r.loop(owned, records)
	disown()
	r.drain()
	return r.fatal
}

func (r *runner[M]) loop(owned context.Context, records <-chan M) {
	for owned.Err() == nil && r.fatal == nil {
		for len(r.window.ready) > 0 && r.hasWorker() && owned.Err() == nil {
			r.start(shift(&r.window.ready), nil)
		}
		source := records
		if !r.window.hasRoom() {
			source = nil
		}
		select {
		case m, open := <-source:
			if !open {
				return
			}
			r.window.add(r.Describe(m)).job = r.Policy.NewJob(m)
		case p := <-r.progress:
			r.advance(p)
		case e := <-r.due:
			r.window.ready = append(r.window.ready, e)
		case <-owned.Done():
		}
	}
}

// hasWorker allows Concurrency handlers, and as many marks beside them. Dead
// letters are bounded by the window alone, so that a destination which hangs holds
// up nothing else.
func (r *runner[M]) hasWorker() bool {
	limit := r.Policy.Concurrency
	return r.inStage[handling]+max(0, r.inStage[marking]-limit) < limit
}

func (r *runner[M]) start(e *entry[M], gate <-chan bool) {
	e.started, e.stage = true, handling
	r.inStage[handling]++
	select {
	case r.assignments <- assignment[M]{e, gate}:
	default:
		go r.worker(assignment[M]{e, gate})
	}
}

// worker stays for further records, since its stack has grown to fit them.
func (r *runner[M]) worker(a assignment[M]) {
	for ; a.entry != nil; a = <-r.assignments {
		try := a.entry.job.Claim(r.work)
		if try.Held() && a.gate != nil && !<-a.gate {
			try.Abandon()
		}
		if try.Handle() {
			r.progress <- progress[M]{entry: a.entry, stage: marking}
		}
		if try.Record() {
			r.progress <- progress[M]{entry: a.entry, stage: deadLettering}
		}
		r.progress <- progress[M]{entry: a.entry, stage: idle, step: try.Finish()}
	}
}

func (r *runner[M]) advance(p progress[M]) {
	e := p.entry
	r.inStage[e.stage]--
	if e.stage = p.stage; p.stage == idle {
		r.finish(e, p.step)
		return
	}
	r.inStage[p.stage]++
	if p.stage == marking && r.window.strict && !r.draining {
		r.claimNextEarly(e)
	}
}

// claimNextEarly lets the next record's claim travel with e's mark. That record's
// handler still waits until e is settled, because a commit in SQL can fail.
func (r *runner[M]) claimNextEarly(e *entry[M]) {
	if next := e.next; next != nil && !next.started && !next.job.SameID(e.job) {
		e.nextGate = make(chan bool, 1)
		r.start(next, e.nextGate)
	}
}

func (r *runner[M]) finish(e *entry[M], step delivery.Step) {
	if e.nextGate != nil {
		e.nextGate <- step.Settled() && !r.draining
		e.nextGate = nil
	}
	switch {
	case step.Settled():
		e.job = nil
		if offset, moved := r.window.settle(e); moved {
			r.Commit(offset)
		}
	case step.Fatal:
		r.fatal = step.Err
	case r.window.isEarly(e):
		e.started = false // The window readies it when its predecessor settles.
	default:
		e.retry = time.AfterFunc(step.Delay, func() { r.due <- e })
	}
}

// drain waits for the running handlers, however long they ignore cancellation.
func (r *runner[M]) drain() {
	r.draining = true
	for r.inStage != [stages]int{} {
		r.advance(<-r.progress)
	}
	close(r.assignments)
	for _, e := range r.window.entries {
		if e.retry != nil {
			e.retry.Stop()
		}
		if e.job != nil {
			e.job.Close()
		}
	}
}
