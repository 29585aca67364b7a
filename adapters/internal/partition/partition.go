// Package partition runs the records of one Kafka partition through the delivery
// policy. It keeps their order, bounds the work that is pending, and says what to
// commit. It knows no Kafka client: M is the client's record type.
package partition

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/adapters/internal/policy"
	"github.com/onceward/onceward/internal/ctxutil"
)

// Record is what the runner needs to know of a record.
type Record struct {
	Offset int64
	// Key is nil for a record that has none.
	Key []byte
	// Size is the bytes of its key, value and headers.
	Size int
	// Marker says that this is no record for the handler, but an offset that the commit
	// may pass, such as a transaction's marker.
	Marker bool
}

// Config is what an adapter passes to Run.
type Config[M any] struct {
	Policy   *policy.Policy[M]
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

// assignment is a try for a worker: of one entry, or of a batch that begins with it. If
// gate is non-nil, the worker claims now but runs the handler only after gate yields true.
type assignment[M any] struct {
	entry *entry[M]
	batch *batch[M]
	gate  <-chan bool
}

// progress is a worker's report. At the stage idle the try is over, with step, or for
// a batch with steps.
type progress[M any] struct {
	assignment[M]
	stage stage
	step  policy.Step
	steps []policy.Step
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
	batchTimer  *time.Timer
	timedFor    *entry[M] // the record whose BatchWait that timer ends
}

// Run takes records until ctx ends or the channel is closed, which is how an
// adapter says that the partition is no longer its own. Running handlers then get
// the policy's Grace before they are cancelled, and Run waits for them.
//
// Its only error, after the same draining, is a policy.RefusalError.
func Run[M any](ctx context.Context, cfg Config[M], records <-chan M) error {
	p := cfg.Policy
	owned, disown := context.WithCancel(ctx)
	work, cancel := ctxutil.Graceful(owned, p.Grace)
	defer cancel()
	r := &runner[M]{
		Config: cfg, work: work,
		window:      window[M]{strict: p.Concurrency == 1, maxRecords: p.MaxPending, maxBytes: p.MaxPendingBytes},
		assignments: make(chan assignment[M]),
		progress:    make(chan progress[M], 2*p.Concurrency),
		due:         make(chan *entry[M], p.MaxPending),
		batchTimer:  time.NewTimer(time.Hour),
	}
	defer r.batchTimer.Stop()
	r.loop(owned, records)
	disown()
	r.drain()
	return r.fatal
}

func (r *runner[M]) loop(owned context.Context, records <-chan M) {
	for owned.Err() == nil && r.fatal == nil {
		for len(r.window.ready) > 0 && r.hasWorker() && owned.Err() == nil {
			if !r.batching() {
				r.start(assignment[M]{entry: shift(&r.window.ready)})
			} else if !r.startBatch() {
				break
			}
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
			r.receive(m)
		case <-r.batchTimer.C:
		case p := <-r.progress:
			r.advance(p)
		case e := <-r.due:
			r.window.retry(e)
		case <-owned.Done():
		}
	}
}

func (r *runner[M]) receive(m M) {
	record := r.Describe(m)
	if record.Marker {
		if r.window.pass(record.Offset) {
			r.Commit(record.Offset + 1)
		}
		return
	}
	e := r.window.add(record)
	if e.job = r.Policy.NewJob(m); r.batching() {
		e.arrived = time.Now()
	}
}

// hasWorker allows Concurrency handlers, and as many marks beside them. Dead
// letters are bounded by the window alone, so that a destination which hangs holds
// up nothing else.
func (r *runner[M]) hasWorker() bool {
	limit := r.Policy.Concurrency
	return r.inStage[handling]+max(0, r.inStage[marking]-limit) < limit
}

func (r *runner[M]) batching() bool { return r.Policy.BatchSize > 1 }

func (r *runner[M]) start(a assignment[M]) {
	if a.batch != nil {
		a.entry = a.batch.entries[0]
	} else {
		r.window.setStarted(a.entry, true)
	}
	a.entry.stage = handling
	r.inStage[handling]++
	select {
	case r.assignments <- a:
	default:
		go r.worker(a)
	}
}

// worker stays for further records, since its stack has grown to fit them.
func (r *runner[M]) worker(a assignment[M]) {
	for ; a.entry != nil; a = <-r.assignments {
		if a.batch == nil {
			try := a.entry.job.Claim(r.work)
			r.runStages(a, try)
			r.progress <- progress[M]{assignment: a, stage: idle, step: try.Finish()}
		} else {
			try := r.Policy.ClaimBatch(r.work, a.batch.Jobs, a.batch.predecessors)
			r.runStages(a, try)
			r.progress <- progress[M]{assignment: a, stage: idle, steps: try.Finish()}
		}
	}
}

// claimedTry is a *policy.Try or a *policy.BatchTry.
type claimedTry interface {
	Held() bool
	Abandon()
	Handle() (succeeded bool)
	Record() (givenUp bool)
}

func (r *runner[M]) runStages(a assignment[M], try claimedTry) {
	if try.Held() && a.gate != nil && !<-a.gate {
		try.Abandon()
	}
	if try.Handle() {
		r.progress <- progress[M]{assignment: a, stage: marking}
	}
	if try.Record() {
		r.progress <- progress[M]{assignment: a, stage: deadLettering}
	}
}

func (r *runner[M]) advance(p progress[M]) {
	e := p.entry
	r.inStage[e.stage]--
	if e.stage = p.stage; p.stage != idle {
		r.inStage[p.stage]++
		if p.stage == marking && r.window.strict && !r.draining {
			r.claimNextEarly(p.assignment)
		}
		return
	}
	if e.nextGate != nil {
		e.nextGate <- p.step.Settled() && !slices.ContainsFunc(p.steps, isUnsettled) && !r.draining
		e.nextGate = nil
	}
	if p.batch == nil {
		r.finish(e, p.step)
	}
	for i, step := range p.steps {
		r.finish(p.batch.entries[i], step)
	}
}

func isUnsettled(step policy.Step) bool { return !step.Settled() }

// claimNextEarly lets the next claim travel with a's mark. Its handler still waits
// until a is settled, because a commit in SQL can fail.
func (r *runner[M]) claimNextEarly(a assignment[M]) {
	last := a.entry
	if a.batch != nil {
		last = a.batch.entries[len(a.batch.entries)-1]
	}
	next := assignment[M]{entry: last.next}
	switch {
	case next.entry == nil, next.entry.started, next.entry.job.SameID(last.job):
		return
	case a.batch != nil && !r.batchIsDue(next.entry):
		return
	case a.batch != nil:
		next.batch = r.build([]*entry[M]{next.entry})
	}
	a.entry.nextGate = make(chan bool, 1)
	next.gate = a.entry.nextGate
	r.start(next)
}

func (r *runner[M]) finish(e *entry[M], step policy.Step) {
	e.tried = true
	switch {
	case step.Settled():
		e.job = nil
		if offset, moved := r.window.settle(e); moved {
			r.Commit(offset)
		}
	case step.Fatal:
		r.fatal = policy.RefusalError{Err: step.Err}
	case e.prev != nil:
		r.window.setStarted(e, false) // The window readies it when its predecessor settles.
	case step.AtOnce():
		r.window.retry(e)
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
