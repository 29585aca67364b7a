package middleware

import (
	"errors"
	"time"

	"github.com/onceward/onceward/lock"
)

// The first three are package lock's. A handler may return them from a lock of
// its own, so go by the Outcome to learn whether it ran.
var (
	// ErrBusy says that another holder is running the message, and may yet fail.
	ErrBusy = lock.ErrBusy
	// ErrUnavailable says that the store gave no usable answer.
	ErrUnavailable = lock.ErrUnavailable
	// ErrLeaseLost is the cause with which a handler's context is cancelled when
	// its claim can no longer be trusted.
	ErrLeaseLost = lock.ErrLeaseLost
	// ErrInvalidID says that the id is empty or over 1,024 bytes. It is permanent.
	ErrInvalidID = errors.New("invalid id")
	// ErrFingerprint says that the id has succeeded with a different payload. It
	// is permanent.
	ErrFingerprint = errors.New("this id has already succeeded with a different payload")
)

// advised is an error with advice on retrying it. The outermost advice counts.
type advised struct {
	error
	permanent bool
	delay     time.Duration
}

func (a *advised) Unwrap() error { return a.error }

// Permanent marks a failure that a retry cannot mend. An adapter dead-letters
// the message, or holds it if it has no destination. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &advised{error: err, permanent: true}
}

// Later asks for a retry after delay, without counting a failure. It never
// returns nil, since that would acknowledge the message.
func Later(err error, delay time.Duration) error {
	if err == nil {
		err = errors.New("the handler asked to be retried later")
	}
	return &advised{error: err, delay: max(delay, 0)}
}

// IsPermanent reports whether err comes from Permanent.
func IsPermanent(err error) bool {
	a, ok := errors.AsType[*advised](err)
	return ok && a.permanent
}

// IsLater reports whether err comes from Later, and with what delay.
func IsLater(err error) (delay time.Duration, ok bool) {
	if a, ok := errors.AsType[*advised](err); ok && !a.permanent {
		return a.delay, true
	}
	return 0, false
}
