package inbox

import (
	"maps"
	"sync"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/watchdog"
)

// heldClaims remembers the claims that this Store has written and whose leases
// still hold, so that their renewals can be told from other loads and swaps. It
// only chooses how a statement is sent: the row decides who owns a claim.
type heldClaims struct {
	mu      sync.Mutex // guards the fields below
	claims  map[dedup.Key]heldClaim
	pruneAt int // the size at which claims that have run out are next dropped
}

type heldClaim struct {
	owner string
	// deadline is a local time before which the lease cannot have run out.
	deadline time.Time
	// handlerRuns keeps the claim held past its deadline. Its handler has been
	// cancelled by then, but may still have a transaction open, which a write to the
	// row would wait for or abort.
	handlerRuns bool
}

func (c heldClaim) holds() bool { return c.handlerRuns || time.Now().Before(c.deadline) }

// owner returns the owner of the claim that is held on key, if there is one.
func (h *heldClaims) owner(key dedup.Key) (string, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	claim, ok := h.claims[key]
	return claim.owner, ok && claim.holds()
}

// add notes a claim that was written by a statement sent at the given time.
func (h *heldClaims) add(c dedup.Claim, sent time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.claims == nil {
		h.claims = map[dedup.Key]heldClaim{}
	}
	if len(h.claims) >= h.pruneAt { // Claims that are left to run out are never removed.
		maps.DeleteFunc(h.claims, func(_ dedup.Key, claim heldClaim) bool { return !claim.holds() })
		h.pruneAt = max(1024, 2*len(h.claims))
	}
	old := h.claims[c.Key]
	h.claims[c.Key] = heldClaim{owner: c.Owner, deadline: watchdog.Deadline(sent, c.Lease), handlerRuns: old.handlerRuns && old.owner == c.Owner}
}

// extend notes a confirmed renewal. It reports false if the claim was no longer held by then.
func (h *heldClaims) extend(c dedup.Claim, sent time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	claim := h.claims[c.Key]
	if claim.owner != c.Owner || !claim.holds() {
		return false
	}
	claim.deadline = watchdog.Deadline(sent, c.Lease)
	h.claims[c.Key] = claim
	return true
}

// swapped notes a swap that was stored by a statement sent at the given time.
func (h *heldClaims) swapped(swap dedup.Swap, sent time.Time) {
	if swap.New.State == dedup.Running {
		h.add(dedup.Claim{Key: swap.Key, Owner: swap.New.Owner, Lease: swap.New.Lease}, sent)
	} else {
		h.remove(swap.Key, swap.Old.Owner)
	}
}

func (h *heldClaims) setHandlerRuns(cs []dedup.Claim, runs bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range cs {
		if claim, ok := h.claims[c.Key]; ok && claim.owner == c.Owner {
			claim.handlerRuns = runs
			h.claims[c.Key] = claim
		}
	}
}

func (h *heldClaims) removeAll(cs []dedup.Completion) {
	for _, c := range cs {
		h.remove(c.Key, c.Owner)
	}
}

// remove forgets the owner's claim, and leaves a successor's alone.
func (h *heldClaims) remove(key dedup.Key, owner string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.claims[key].owner == owner {
		delete(h.claims, key)
	}
}
