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
		store, flaw, rule string
	}{
		{"redis", "forgets marks", unannounced},
		{"redis", "takes released for done", lost},
		{"redis", "counts a failure thrice", blamed},
		{"postgres", "forgets marks", misbooked},
		{"postgres", "publishes outside the transaction", phantom},
	} {
		t.Run(c.store+" "+c.flaw, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, setup{broker: "jetstream", nodes: 1, store: c.store, outbox: c.rule == phantom, flaw: c.flaw})
			w.publish(200)
			assert.NotEmpty(t, w.finish().broken[c.rule])
		})
	}
}

// flawed is a store that is broken on purpose.
type flawed struct {
	dedup.Store
	dedup.Marks
	dedup.Transactor
	flaw string
}

func (f flawed) Prepare(ctx context.Context, c dedup.Claim) (dedup.Transaction, error) {
	if f.Transactor == nil {
		return nil, nil
	}
	return f.Transactor.Prepare(ctx, c)
}

func (f flawed) Claim(ctx context.Context, c dedup.Claim) (dedup.Answer, error) {
	old, _ := f.Load(ctx, c.Key)
	switch {
	case f.flaw == "forgets marks" && old.State == dedup.Done:
		_, _ = f.Swap(ctx, dedup.Swap{Key: c.Key, Old: old})
	case f.flaw == "takes released for done" && old.State == dedup.Released:
		return dedup.Answer{Verdict: dedup.Duplicate}, nil
	}
	answer, err := f.Store.Claim(ctx, c)
	if f.flaw == "counts a failure thrice" {
		answer.History.Failures *= 3
	}
	return answer, err
}
