// Package leave gives a context to calls that ignore theirs.
package leave

import "context"

// Early returns fn's result, or ctx's error if that ends first. In that case fn
// goes on alone, so it must have a bound of its own.
func Early[T any](ctx context.Context, fn func() (T, error)) (T, error) {
	var value, zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = fn()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}
