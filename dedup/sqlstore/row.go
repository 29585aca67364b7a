package sqlstore

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/internal/watchdog"
)

// states holds each state at its stored number.
var states = []dedup.State{dedup.Absent, dedup.Running, dedup.Released, dedup.Done}

const (
	flagInterrupted = 1
	flagPermanent   = 2
)

// row is a stored record. If it has expired, the Record is Absent.
type row struct {
	dedup.Record
	id      string
	version int64
}

func scan(rows *sql.Rows, out *row) error {
	var (
		r                                           dedup.Record
		note                                        []byte
		state, flags                                int
		since, until, expires, renewed, kept, clock int64
	)
	h := &r.History
	err := rows.Scan(&out.id, &out.version, &state, &r.Owner, &r.Holder, &since, &h.Attempts, &h.Failures, &h.Takeovers, &flags, &note,
		&r.Kept.Fingerprint, &r.Kept.Result, &until, &expires, &renewed, &kept, &clock)
	if err != nil {
		return err
	}
	if state < 1 || state >= len(states) || flags&^(flagInterrupted|flagPermanent) != 0 {
		return fmt.Errorf("unreadable record of state %d and flags %d: upgrade if a newer release wrote it, else delete the row", state, flags)
	}
	until, expires = max(until, renewed), max(expires, kept)
	if expires <= clock {
		return nil
	}
	r.State, r.Version = states[state], strconv.FormatInt(out.version, 10)
	h.Interrupted, h.Permanent, h.Note = flags&flagInterrupted != 0, flags&flagPermanent != 0, string(note)
	if r.State == dedup.Running {
		r.Lease = duration(until - clock)
	} else {
		r.Owner = ""
	}
	if r.State != dedup.Done {
		r.Since = time.UnixMilli(since)
	}
	r.Retention = duration(expires-clock) - r.Lease
	out.Record = r
	return nil
}

func duration(ms int64) time.Duration {
	return time.Duration(max(0, min(ms, 2*check.Century.Milliseconds()))) * time.Millisecond
}

// writeArgs are those of the statements insert and update.
func writeArgs(key dedup.Key, r dedup.Record) []any {
	h, flags := r.History, 0
	if h.Interrupted {
		flags |= flagInterrupted
	}
	if h.Permanent {
		flags |= flagPermanent
	}
	return []any{
		key.Scope, []byte(key.ID), rand.Int64(), slices.Index(states, r.State), r.Owner, []byte(r.Holder), max(0, r.Since.UnixMilli()),
		h.Attempts, h.Failures, h.Takeovers, flags, []byte(h.Note), r.Kept.Fingerprint, r.Kept.Result,
		watchdog.Millis(r.Lease), watchdog.Millis(r.Lease + r.Retention),
	}
}

func finishArgs(c dedup.Completion) []any {
	return []any{c.Scope, []byte(c.ID), c.Owner, rand.Int64(), c.Kept.Fingerprint, c.Kept.Result, watchdog.Millis(c.Record().Retention)}
}

func renewArgs(key dedup.Key, r dedup.Record) []any {
	return []any{key.Scope, []byte(key.ID), r.Owner, watchdog.Millis(r.Lease), watchdog.Millis(r.Lease + r.Retention), rand.Int64()}
}
