// Package check holds the limits on settings that several packages share.
package check

import (
	"fmt"
	"time"
)

const (
	// MinLease is the shortest lease or retention. Anything below it is a
	// number whose unit was forgotten.
	MinLease = 100 * time.Millisecond
	// MaxLease is the longest lease.
	MaxLease = 24 * time.Hour
	// Century bounds other durations, so that their sums cannot overflow.
	Century = 100 * 365 * 24 * time.Hour
	// MaxName is the most bytes in a message id or a lock name.
	MaxName = 1024
	// MaxHolder is the most bytes in a holder's name.
	MaxHolder = 255
)

// Between refuses a duration outside low..high.
func Between(field string, d, low, high time.Duration) error {
	if d < low || d > high {
		return fmt.Errorf("%s is %v: give %v to %v, with a unit such as time.Second", field, d, low, high)
	}
	return nil
}

// Optional accepts zero, or a duration of at least a millisecond.
func Optional(field string, d time.Duration) error {
	if d == 0 {
		return nil
	}
	return Between(field, d, time.Millisecond, Century)
}

// Count refuses a number outside 1..high.
func Count(field string, n, high int) error {
	if n < 1 || n > high {
		return fmt.Errorf("%s is %d: give 1 to %d, or 0 for the default", field, n, high)
	}
	return nil
}

// Name refuses an empty or oversized id or lock name.
func Name(name string) error {
	switch {
	case name == "":
		return fmt.Errorf("it is empty: give 1 to %d bytes", MaxName)
	case len(name) > MaxName:
		return fmt.Errorf("it has %d bytes and the limit is %d: use a hash of it", len(name), MaxName)
	}
	return nil
}

// Holder refuses an oversized holder name.
func Holder(holder string) error {
	if len(holder) > MaxHolder {
		return fmt.Errorf("the Holder has %d bytes: give at most %d", len(holder), MaxHolder)
	}
	return nil
}

// Scope refuses a scope that could be mistaken for another in a key.
func Scope(scope string) error {
	ok := len(scope) >= 1 && len(scope) <= 128
	for _, c := range []byte(scope) {
		letter := c|0x20 >= 'a' && c|0x20 <= 'z'
		ok = ok && (letter || c >= '0' && c <= '9' || c == '.' || c == '_' || c == '-')
	}
	if !ok {
		return fmt.Errorf(`the scope is %.140q: give 1 to 128 of A-Z a-z 0-9 . _ -, such as "payments"`, scope)
	}
	return nil
}
