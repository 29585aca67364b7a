package sim

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/memstore"
)

// brokenStore is a memstore with a defect in Claim.
type brokenStore struct {
	dedup.Store
	memory *memstore.Store
	defect claimDefect
}

// claimDefect may edit the record before a claim, and the answer after it.
type claimDefect struct {
	record func(*dedup.Record)
	answer func(*dedup.Answer)
}

func breakStore(defect claimDefect) defects {
	return defects{store: func(s dedup.Store, memory *memstore.Store) dedup.Store { return brokenStore{s, memory, defect} }}
}

func (b brokenStore) Claim(ctx context.Context, c dedup.Claim) (dedup.Answer, error) {
	if b.defect.record != nil {
		old, err := b.memory.Load(ctx, c.Key)
		if err != nil {
			return dedup.Answer{}, err
		}
		edited := old
		b.defect.record(&edited)
		if _, err := b.memory.Swap(ctx, dedup.Swap{Key: c.Key, Old: old, New: edited}); err != nil {
			return dedup.Answer{}, err
		}
	}
	answer, err := b.Store.Claim(ctx, c)
	if b.defect.answer != nil {
		b.defect.answer(&answer)
	}
	return answer, err
}

func TestCheckerCatchesDefects(t *testing.T) {
	forgetsMarks := breakStore(claimDefect{record: func(r *dedup.Record) {
		if r.State == dedup.Done {
			*r = dedup.Record{}
		}
	}})
	for _, test := range []struct {
		name    string
		defects defects
		broken  rule
		says    string
	}{
		{"the broker acknowledges on delivery", defects{acknowledgeOnDelivery: true}, rulePromise1, "without a success"},
		{"the store takes busy for done", breakStore(claimDefect{answer: func(a *dedup.Answer) {
			if a.Verdict == dedup.Busy {
				a.Verdict = dedup.Duplicate
			}
		}}), rulePromise1, "without a success"},
		{"the store ignores leases", breakStore(claimDefect{record: func(r *dedup.Record) {
			if r.State == dedup.Running {
				r.Lease = 0
			}
		}}), rulePromise2, "while it runs"},
		{"the store forgets marks", forgetsMarks, rulePromise2, "after it was marked"},
		{"the store drops Interrupted", breakStore(claimDefect{answer: func(a *dedup.Answer) {
			a.History.Interrupted = false
		}}), rulePromise3, "not Interrupted"},
		{"the inbox forgets marks", forgetsMarks, rulePromise4, "committed twice"},
		{"the store counts takeovers as failures", breakStore(claimDefect{answer: func(a *dedup.Answer) {
			a.History.Failures += a.History.Takeovers
		}}), rulePromise5, "dead-lettered with"},
		{"the store invents failures", breakStore(claimDefect{record: func(r *dedup.Record) {
			r.History.Failures++
		}}), ruleCount, "are its own"},
		{"the store hides takeovers", breakStore(claimDefect{answer: func(a *dedup.Answer) {
			a.History.Takeovers = 0
		}}), ruleSuspects, "suspect"},
		{"the store forgets releases", breakStore(claimDefect{record: func(r *dedup.Record) {
			if r.State == dedup.Released {
				*r = dedup.Record{}
			}
		}}), ruleBackoff, "before its backoff ends"},
		{"failures count while the breaker is open", defects{breakerIsOpen: true}, ruleCount, "are its own"},
		{"the store takes a tick's failure for done", breakStore(claimDefect{answer: func(a *dedup.Answer) {
			if a.History.Failures > 0 {
				a.Verdict = dedup.Duplicate
			}
		}}), ruleHistory, "without a success"},
		{"the broker delivers backwards", defects{deliverBackwards: true}, ruleOrder, "is settled"},
		{"the store is always busy", breakStore(claimDefect{answer: func(a *dedup.Answer) {
			*a = dedup.Answer{Verdict: dedup.Busy}
		}}), ruleLiveness, "not settled"},
	} {
		t.Run(test.name, func(t *testing.T) {
			for seed := uint64(1); seed <= defaultSeeds; seed++ {
				s := newScenario(seed, 0)
				s.defects = test.defects
				if slices.ContainsFunc(simulate(t, s).violations, func(v violation) bool {
					return v.rule == test.broken && strings.Contains(v.text, test.says)
				}) {
					t.Logf("caught by seed %d", seed)
					return
				}
			}
			t.Errorf("no seed breaks %s", test.broken)
		})
	}
}

func TestLeftGoroutineIsReported(t *testing.T) {
	assert.Empty(t, inBubble(t, func() {}))
	left := inBubble(t, func() {
		go func() { <-make(chan struct{}) }()
	})
	assert.Contains(t, left, "TestLeftGoroutineIsReported")
}
