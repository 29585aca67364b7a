package lock

import (
	"strings"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/check"
)

// indefiniteSuffix ends the stored holder name of a lock taken with Indefinite.
// It is part of the stored format, and lets any Backend carry the declaration.
const indefiniteSuffix = " [indefinite]"

// Indefinite declares that the lock is meant to be held for good, as a leader's
// is. Every process then sees Holding.Indefinite, and package monitor does not
// report the lock as held too long. The lease is renewed, and can be lost, like
// any other. It cannot be combined with WithMaxHold.
func Indefinite() Option {
	return func(o *options) { o.indefinite = true }
}

// markIndefinite adds the suffix, and shortens a holder name that leaves no room for it.
func markIndefinite(holder string) string {
	for len(holder)+len(indefiniteSuffix) > check.MaxHolder {
		_, size := utf8.DecodeLastRuneInString(holder)
		holder = holder[:len(holder)-size]
	}
	return holder + indefiniteSuffix
}

// readIndefinite turns the suffix in a backend's answer into the field.
func readIndefinite(h Holding) Holding {
	h.Holder, h.Indefinite = strings.CutSuffix(h.Holder, indefiniteSuffix)
	return h
}
