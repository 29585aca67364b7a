// Package fanout makes the same call for many items, a bounded number at a time.
package fanout

import (
	"sync"
	"sync/atomic"
)

// Each calls fn with every index below n, at most limit at a time. It returns
// their errors by index.
func Each(n, limit int, fn func(i int) error) []error {
	errs := make([]error, n)
	var (
		next atomic.Int64
		wg   sync.WaitGroup
	)
	for range min(n, limit) {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				errs[i] = fn(i)
			}
		})
	}
	wg.Wait()
	return errs
}

// Map is Each for a call that takes an item and has a result.
func Map[In, Out any](items []In, limit int, fn func(In) (Out, error)) ([]Out, []error) {
	results := make([]Out, len(items))
	return results, Each(len(items), limit, func(i int) (err error) {
		results[i], err = fn(items[i])
		return err
	})
}

// Pick returns the items at the given indexes.
func Pick[T any](items []T, indexes []int) []T {
	picked := make([]T, len(indexes))
	for k, i := range indexes {
		picked[k] = items[i]
	}
	return picked
}
