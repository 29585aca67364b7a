// Package chaos runs worker processes on real servers under random faults, and
// holds the ledger that their handlers write against the promise. The harness is
// in its test files.
package chaos

import (
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/examples/stage"
)

// The kinds of ledger entry. A start is followed by its attempt's number.
const (
	delivered = "delivered"
	started   = "started:"
	failed    = "failed"    // the handler had no effect
	succeeded = "succeeded" // it had its effect, and was not cancelled
	outlived  = "outlived"  // it had its effect after it was cancelled
	marked    = "marked"    // the guard returned Handled
	paused    = "paused"    // the ID is the worker's name
	resumed   = "resumed"
)

// verdict is what a ledger shows.
type verdict struct {
	deliveries, announced int
	// stale counts the runs that a paused worker began after its successor's.
	stale int
	// broken holds the ids that break each rule.
	broken map[string][]string
}

// The rules.
const (
	lost        = "promise 1: it was acknowledged and never succeeded"
	overlapped  = "promise 2: it ran while another run's lease held"
	repeated    = "promise 2: a copy that arrived after the mark ran"
	unannounced = "promise 3: it ran again and was not told"
	misbooked   = "promise 4: it was not booked exactly once"
)

type run struct {
	worker       string
	number       int
	open, failed bool
	pauses       int  // the worker's count when it began
	joined       bool // another run began while it was open
}

type history struct {
	runs   []*run
	early  []string // the workers that got a copy before the mark
	marked bool
	effect bool
}

// check reads a ledger once the broker has no backlog. booked, for the inbox, has
// the number of rows of each id.
func check(ids []string, entries []stage.Entry, booked map[string]int) verdict {
	v := verdict{broken: map[string][]string{}}
	histories := map[string]*history{}
	for _, id := range ids {
		histories[id] = &history{}
	}
	pauses := map[string]int{} // It rises on each pause and resumption, so it is odd during one.
	for _, e := range entries {
		if e.Kind == paused || e.Kind == resumed {
			pauses[e.ID]++
		} else if h := histories[e.ID]; h != nil {
			for _, rule := range v.add(h, e, pauses[e.Worker]) {
				v.broken[rule] = append(v.broken[rule], e.ID)
			}
		}
	}
	for _, id := range ids {
		if !histories[id].effect {
			v.broken[lost] = append(v.broken[lost], id)
		}
		if booked != nil && booked[id] != 1 {
			v.broken[misbooked] = append(v.broken[misbooked], id)
		}
	}
	return v
}

// add returns the rules that an entry breaks.
func (v *verdict) add(h *history, e stage.Entry, pauses int) []string {
	switch e.Kind {
	case delivered:
		if v.deliveries++; !h.marked {
			h.early = append(h.early, e.Worker)
		}
	case marked:
		h.marked = true
	case failed, succeeded, outlived:
		h.effect = h.effect || e.Kind != failed
		for _, r := range h.runs {
			if r.open && r.worker == e.Worker {
				r.open, r.failed = false, e.Kind == failed
				if r.joined && e.Kind == succeeded && r.pauses == pauses && pauses%2 == 0 {
					return []string{overlapped}
				}
				break
			}
		}
	default:
		if digits, ok := strings.CutPrefix(e.Kind, started); ok {
			number, _ := strconv.Atoi(digits)
			return v.start(h, &run{worker: e.Worker, number: number, open: true, pauses: pauses}, e.Interrupted)
		}
	}
	return nil
}

func (v *verdict) start(h *history, next *run, told bool) (rules []string) {
	earlier := h.runs
	h.runs = append(h.runs, next)
	if next.pauses > 0 && slices.ContainsFunc(earlier, func(r *run) bool { return r.number > next.number }) {
		v.stale++ // It was paused between its claim and its first line.
		return nil
	}
	if h.marked && !slices.Contains(h.early, next.worker) {
		rules = append(rules, repeated)
	}
	for _, r := range earlier {
		r.joined = r.joined || r.open
	}
	if !slices.ContainsFunc(earlier, func(r *run) bool { return !r.failed }) {
		return rules
	} else if !told {
		return append(rules, unannounced)
	}
	v.announced++
	return rules
}
