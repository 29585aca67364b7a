package schedule

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/text"
)

// Format version 1 had no fields for a job's cursor or a failed run's pause, and
// kept both as text in History.Note. That text is always read. It is also written
// to a store that has not shown that it keeps History.Cursor, so that a store
// written for that version goes on working.
const (
	cursorNote = "cursor1 %d %t"
	pauseNote  = "retry in %d ms:"
)

// readCursor returns the cursor in a record's history. The note ends with its state.
func (s *Scheduler) readCursor(h dedup.History) (c cursor, err error) {
	stored, note := h.Cursor, h.Note
	if i := strings.Index(note, statePrefix); i >= 0 {
		err = json.Unmarshal([]byte(note[i+len(statePrefix):]), &c.state)
		note = note[:i]
	}
	if stored != (dedup.Cursor{}) {
		s.storeKeepsFields.Store(true)
	} else if err == nil && note == "" {
		return c, nil
	} else if err == nil {
		_, err = fmt.Sscanf(note, cursorNote, &stored.Tick, &stored.Unfinished)
	}
	if err != nil {
		return cursor{}, fmt.Errorf("unreadable cursor %.40q: upgrade if a newer release wrote it, else forget it", h.Note)
	}
	c.tick, c.open = time.Unix(0, stored.Tick).UTC(), stored.Unfinished
	return c, nil
}

// cursorHistory returns the history that holds c.
//
// With textOnly it is the form of version 1. A cursor found in that form keeps it
// until this scheduler begins a tick: a version 1 scheduler stops at a cursor that
// it cannot read, and it may be the only one that knows of a tick that is overdue.
func (s *Scheduler) cursorHistory(c cursor, textOnly bool) (h dedup.History) {
	if h.Note = c.encode(); c.tick.IsZero() {
		return h
	}
	if !textOnly {
		h.Cursor = dedup.Cursor{Tick: c.tick.UnixNano(), Unfinished: c.open}
	}
	if textOnly || !s.storeKeepsFields.Load() {
		h.Note = strings.TrimSpace(fmt.Sprintf(cursorNote+" %s", c.tick.UnixNano(), c.open, h.Note))
	}
	return h
}

// pauseInNote returns the pause at the start of a failure's note, or zero.
func pauseInNote(h dedup.History) time.Duration {
	var ms int64
	_, _ = fmt.Sscanf(h.Note, pauseNote, &ms)
	// Sscanf also sets ms for a handler's error that only starts alike, such as "retry in 5 minutes".
	if pause := time.Duration(ms) * time.Millisecond; pause > 0 && strings.HasPrefix(h.Note, fmt.Sprintf(pauseNote, pause.Milliseconds())) {
		return pause
	}
	return 0
}

// failureNote returns the note for a failed run that all instances are to wait after.
func (s *Scheduler) failureNote(note string, pause time.Duration) string {
	if pause == 0 || s.storeKeepsFields.Load() {
		return note
	}
	return text.Note(fmt.Errorf(pauseNote+" %s", pause.Milliseconds(), note))
}
