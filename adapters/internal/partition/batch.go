package partition

import (
	"container/heap"
	"slices"
	"time"

	"github.com/onceward/onceward/adapters/internal/policy"
)

// batch is records that are tried together, in the order of their offsets.
type batch[M any] struct {
	policy.Builder[M]
	entries []*entry[M]
	// predecessors has for each entry the index of the one before it of its key, or -1.
	predecessors []int
}

// candidate is a record that is ready, or whose predecessor is in the batch.
type candidate[M any] struct {
	entry       *entry[M]
	predecessor int
}

// candidates is a heap, with the lowest offset on top.
type candidates[M any] []candidate[M]

func (c candidates[M]) Len() int           { return len(c) }
func (c candidates[M]) Less(i, j int) bool { return c[i].entry.offset < c[j].entry.offset }
func (c candidates[M]) Swap(i, j int)      { c[i], c[j] = c[j], c[i] }
func (c *candidates[M]) Push(any)          { panic("a batch only replaces or drops its top candidate") }
func (c *candidates[M]) Pop() any {
	*c = (*c)[:len(*c)-1]
	return nil
}

// build makes a batch of some of the heads, and of the records that wait for those.
func (r *runner[M]) build(heads []*entry[M]) *batch[M] {
	b, open := &batch[M]{}, make(candidates[M], len(heads))
	for i, e := range heads {
		open[i] = candidate[M]{e, -1}
	}
	for heap.Init(&open); len(open) > 0 && !b.Full(); {
		e := open[0].entry
		if b.Add(e.job, e.size) {
			r.window.setStarted(e, true)
			b.entries, b.predecessors = append(b.entries, e), append(b.predecessors, open[0].predecessor)
			if e.next != nil && !e.next.started {
				open[0] = candidate[M]{e.next, len(b.entries) - 1}
				heap.Fix(&open, 0)
				continue
			}
		}
		heap.Pop(&open)
	}
	return b
}

// batchIsDue reports whether a batch that begins with e is to wait no longer.
func (r *runner[M]) batchIsDue(e *entry[M]) bool {
	w := &r.window
	return r.Policy.FillsBatch(w.waiting, w.waitingBytes) || !w.hasRoom() || e.tried || time.Since(e.arrived) >= r.Policy.BatchWait
}

// startBatch starts a batch of the ready records. If that is not due yet, it sets the
// timer for when it will be.
func (r *runner[M]) startBatch() (started bool) {
	ready := r.window.ready
	if !r.batchIsDue(ready[0]) {
		if r.timedFor != ready[0] {
			r.timedFor = ready[0]
			r.batchTimer.Reset(time.Until(ready[0].arrived.Add(r.Policy.BatchWait)))
		}
		return false
	}
	n := min(len(ready), r.Policy.BatchSize)
	r.start(assignment[M]{batch: r.build(ready[:n])})
	// Those that were left out keep their places at the front.
	left := slices.DeleteFunc(slices.Clone(ready[:n]), func(e *entry[M]) bool { return e.started })
	clear(ready[:n])
	r.window.ready = ready[n-len(left):]
	copy(r.window.ready, left)
	return true
}
