// Package servercall ends a lock backend's call to its server.
package servercall

import (
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/lock"
)

// End is deferred. It names the backend in a failure, and tells the observer.
func End(observer func(lock.BackendEvent), backend string, start time.Time, err *error) {
	event := lock.BackendEvent{Backend: backend, Calls: 1, Duration: time.Since(start)}
	if *err != nil && !errors.Is(*err, lock.ErrBusy) && !errors.Is(*err, lock.ErrLeaseLost) {
		*err = fmt.Errorf("%s: %w", backend, *err)
		event.Err = *err
	}
	if observer != nil {
		observer(event)
	}
}
