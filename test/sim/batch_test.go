package sim

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/onceward/onceward/middleware"
)

// batchCall is one call of a batch handler with more than one record. Only its address matters.
type batchCall struct{ _ byte }

var errBatchFailed = errors.New("the batch failed as a whole")

// The figures of the summary about batches.
const (
	countBatches        = "batches"
	countNamedFailures  = "batches that named their failures"
	countUnnamedFailure = "batches that failed as a whole"
)

// handleBatch is the batch handler of both adapters. It handles the records side by
// side, and at random either names those that failed or returns the first error.
func (in *instance) handleBatch(ctx context.Context, records []*record) error {
	if len(records) == 1 {
		err := in.handle(ctx, records[0])
		if in.world.intN(2) == 0 {
			return middleware.BatchError{0: err}
		}
		return err
	}
	w, call := in.world, new(batchCall)
	w.count(countBatches)
	runs, work := make([]*run, len(records)), make([]*handling, len(records))
	for i, r := range records {
		runs[i] = &run{attempt: middleware.AttemptAt(ctx, i), batch: call, err: errAborted}
		if work[i] = in.begin(ctx, r, runs[i]); work[i] == nil {
			return errGone
		}
	}
	defer func() {
		for i, r := range records {
			in.end(ctx, r, runs[i])
		}
	}()

	var (
		wg     sync.WaitGroup
		inline []int // A crowd's records are not worth a goroutine each.
	)
	for i, r := range records {
		if r.kind == quick && !in.suffers(downstreamAway) {
			inline = append(inline, i)
			continue
		}
		wg.Go(func() {
			defer func() { _ = recover() }() // Its error stays errAborted.
			runs[i].err = work[i].do(r)
		})
	}
	for _, i := range inline {
		runs[i].err = quick.handle(work[i])
	}
	wg.Wait()

	first := slices.IndexFunc(runs, func(r *run) bool { return r.err != nil })
	aborted := slices.ContainsFunc(runs, func(r *run) bool { return errors.Is(r.err, errAborted) })
	if first < 0 {
		return nil
	} else if !aborted && w.intN(2) == 0 {
		w.count(countNamedFailures)
		failed := middleware.BatchError{}
		for i, r := range runs {
			failed[i] = r.err
		}
		return failed
	}

	w.count(countUnnamedFailure)
	err, forEach := runs[first].err, errBatchFailed
	if delay, later := middleware.IsLater(err); later && !aborted {
		forEach = middleware.Later(errBatchFailed, delay)
	}
	for _, r := range runs {
		r.err = forEach
	}
	if aborted {
		panic("a bug in the handler")
	}
	return err
}

func recordsOf[M any](messages []M, recordOf func(M) *record) (records []*record) {
	for _, m := range messages {
		records = append(records, recordOf(m))
	}
	return records
}
