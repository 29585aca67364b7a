package natsstore_test

import (
	"context"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/natsstore"
)

// A write takes a key's last entry off a consumer's NumPending at once, and adds the new one
// a moment later. In between, the consumer seems to have nothing left.
func TestListMissesNoRecordThatIsBeingRewritten(t *testing.T) {
	t.Parallel()
	// With one claim the count is wrong before the first page, and with 40 after a full one.
	for claims, listings := range map[int]int{1: 1000, 40: 100} {
		t.Run(strconv.Itoa(claims), func(t *testing.T) {
			store := open(t, single(t), natsstore.Config{})
			keepRenewing(t, store, claims)
			for range listings {
				listed := map[string]bool{}
				for e, err := range store.List(t.Context(), scope) {
					require.NoError(t, err)
					listed[e.ID] = true
				}
				require.Len(t, listed, claims)
			}
		})
	}
}

// keepRenewing makes n claims, and renews them without a pause until the test ends.
func keepRenewing(t *testing.T, store dedup.Store, n int) {
	var renewers sync.WaitGroup
	t.Cleanup(renewers.Wait)
	for i := range n {
		c := newClaim(strconv.Itoa(i))
		claim(t, store, c, dedup.Acquired)
		renewers.Go(func() {
			for t.Context().Err() == nil {
				_, err := store.Renew(context.WithoutCancel(t.Context()), c)
				assert.NoError(t, err)
			}
		})
	}
}
