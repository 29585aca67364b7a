//go:build unix

package chaos

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/examples/stage"
)

func TestCheckerRules(t *testing.T) {
	// Each entry is a worker and a kind. A trailing ! says that it was told Interrupted.
	for ledger, want := range map[string][]string{
		"a delivered, a started:1, a failed, a started:2, a succeeded, a marked, b delivered": nil,
		"a started:1, b started:2!, b succeeded, a outlived":                                  nil,
		"a started:1, a paused, b started:2!, b succeeded, a resumed, a succeeded":            nil,
		"a paused, b started:2!, b succeeded, a resumed, a started:1, a succeeded":            nil,
		"a delivered, a started:1, a failed":                                                  {lost},
		"a started:1, a failed, a dead-lettered":                                              {blamed},
		"a started:1, b started:2!, a succeeded":                                              {overlapped},
		"a started:1, a succeeded, a marked, b delivered, b started:2!":                       {repeated},
		"a started:1, b started:2, b succeeded":                                               {unannounced},
		"a paused, b started:1, b succeeded, a resumed, a started:1":                          {unannounced},
	} {
		var entries []stage.Entry
		for entry := range strings.SplitSeq(ledger, ", ") {
			worker, kind, _ := strings.Cut(entry, " ")
			e := stage.Entry{ID: "m", Worker: worker}
			if e.Kind, e.Interrupted = strings.CutSuffix(kind, "!"); kind == paused || kind == resumed {
				e.ID = worker
			}
			entries = append(entries, e)
		}
		assert.Equal(t, want, slices.Sorted(maps.Keys(check([]string{"m"}, entries, books{}).broken)), ledger)
	}
}

func TestCheckerCatchesBrokenBuilds(t *testing.T) {
	for _, c := range []struct {
		store, defect, rule string
	}{
		{"redis", "forgets marks", unannounced},
		{"redis", "takes released for done", lost},
		{"redis", "counts a failure thrice", blamed},
		{"postgres", "forgets marks", misbooked},
		{"postgres", "publishes outside the transaction", phantom},
	} {
		t.Run(c.store+" "+c.defect, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{broker: "jetstream", nodes: 1, store: c.store, outbox: c.rule == phantom, defect: c.defect})
			w.publish(200)
			assert.NotEmpty(t, w.finish().broken[c.rule])
		})
	}
}

// brokenStore is broken on purpose.
type brokenStore struct {
	dedup.Store
	dedup.Marks
	dedup.Transactor
	defect string
}

func (b brokenStore) Prepare(ctx context.Context, c dedup.Claim) (dedup.Transaction, error) {
	if b.Transactor == nil {
		return nil, nil
	}
	return b.Transactor.Prepare(ctx, c)
}

func (b brokenStore) Claim(ctx context.Context, c dedup.Claim) (dedup.Answer, error) {
	old, _ := b.Load(ctx, c.Key)
	switch {
	case b.defect == "forgets marks" && old.State == dedup.Done:
		_, _ = b.Swap(ctx, dedup.Swap{Key: c.Key, Old: old})
	case b.defect == "takes released for done" && old.State == dedup.Released:
		return dedup.Answer{Verdict: dedup.Duplicate}, nil
	}
	answer, err := b.Store.Claim(ctx, c)
	if b.defect == "counts a failure thrice" {
		answer.History.Failures *= 3
	}
	return answer, err
}
