package adapters

import (
	"time"

	"github.com/onceward/onceward/dedup"
)

// RedriveConfig says which dead letters kafka.Redrive or nats.Redrive sends back.
// A letter must match each of Scope, IDs, Cause, Since and Until that is set.
type RedriveConfig struct {
	// Scope is that of the guard that gave the message up.
	Scope string
	// IDs are the messages' ids, as in Letter.ID.
	IDs []string
	// Cause is text that Letter.Cause contains, in any letter case.
	Cause string
	// Since and Until bound when the letter was stored: at Since or later, and
	// before Until.
	Since, Until time.Time

	// Store remembers for 400 days which letters have been sent back, so that a
	// later run leaves them out. Letters stay where they are, and one that was sent
	// again after its guard's retention would run again. Any redisstore or sqlstore
	// will do. It is required, unless DryRun or Resend is set.
	Store dedup.Marks
	// Resend also sends the letters that were sent back before.
	Resend bool
	// DryRun only reports the letters. It writes nothing.
	DryRun bool
	// Progress, if set, is called with each letter that matches, in turn, once its
	// Status is known.
	Progress func(Letter)
}

// LetterStatus says what a redrive did with a letter.
type LetterStatus string

const (
	// Pending says that it would be sent back, in a dry run.
	Pending LetterStatus = "pending"
	// Sent says that the broker has confirmed it at its origin.
	Sent LetterStatus = "sent"
	// SentBefore says that an earlier run has sent it.
	SentBefore LetterStatus = "sent before"
	// NotSent says that it could not be sent. Letter.Err has the cause.
	NotSent LetterStatus = "not sent"
)

// Letter is a dead letter.
type Letter struct {
	// Position is where the letter is, and Time is when it was stored there.
	Position string
	Time     time.Time

	// From is the message's position when it was given up. It and the next five
	// fields are those of the Failure.
	From        string
	Scope, ID   string
	Attempts    int
	Interrupted bool
	Cause       string

	Status LetterStatus
	Err    error
}

// RedriveResult counts the letters that matched, by their status, and the rest.
type RedriveResult struct {
	Pending, Sent, SentBefore, NotSent int
	// Unmatched counts the letters that the selection left out.
	Unmatched int
	// Other counts the messages that are no letter: the parts of a large one, and
	// whatever else was published there.
	Other int
}
