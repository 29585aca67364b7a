package partition

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Records with gaps between their offsets arrive and settle in a random order.
func TestWindowKeepsOrderAndCommitsNoUnsettledRecord(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := window[string]{strict: seed%2 == 0, maxRecords: 8, maxBytes: 30}
		var (
			unsettled         []Record
			offset, committed int64
		)
		for added := 0; added < 100 || len(unsettled) > 0; {
			if added < 100 && w.hasRoom() && random.IntN(2) == 0 {
				offset += 1 + random.Int64N(3)
				r := Record{Offset: offset, Key: [][]byte{nil, {}, {'a'}, {'b'}}[random.IntN(4)], Size: random.IntN(10)}
				w.add(r)
				unsettled, added = append(unsettled, r), added+1
				require.LessOrEqual(t, len(w.entries), 8)
				require.Less(t, w.bytes, 30+10)
			}

			var want, ready []int64
			for i, r := range unsettled {
				sameKey := func(o Record) bool { return w.strict || r.Key != nil && o.Key != nil && string(o.Key) == string(r.Key) }
				if !slices.ContainsFunc(unsettled[:i], sameKey) {
					want = append(want, r.Offset)
				}
			}
			for _, e := range w.ready {
				ready = append(ready, e.offset)
			}
			require.ElementsMatch(t, want, ready, "seed %d", seed)

			if len(w.ready) > 0 && random.IntN(2) == 0 {
				i := random.IntN(len(w.ready))
				e := w.ready[i]
				w.ready = slices.Delete(w.ready, i, i+1)
				unsettled = slices.DeleteFunc(unsettled, func(r Record) bool { return r.Offset == e.offset })
				if next, moved := w.settle(e); moved {
					require.Greater(t, next, committed)
					require.True(t, len(unsettled) == 0 || next <= unsettled[0].Offset, "seed %d", seed)
					committed = next
				}
			}
		}
		assert.Equal(t, offset+1, committed)
		assert.Empty(t, w.last)
		assert.Zero(t, w.bytes)
	}
}

func TestEarlyDuplicateDoesNotReadyItsSuccessor(t *testing.T) {
	w := window[string]{strict: true}
	first, early, third := w.add(Record{Offset: 0}), w.add(Record{Offset: 1}), w.add(Record{Offset: 2})
	w.ready, first.started, early.started = nil, true, true
	_, moved := w.settle(early)
	assert.False(t, moved)
	assert.Empty(t, w.ready)
	offset, _ := w.settle(first)
	assert.EqualValues(t, 2, offset)
	assert.Equal(t, []*entry[string]{third}, w.ready)
}
