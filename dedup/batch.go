package dedup

import (
	"context"

	"github.com/onceward/onceward/internal/fanout"
)

// BatchStore is a Store that serves many messages in shared round trips. Each
// method does what Store's does for every item, and returns slices with one element
// for each. Some items may fail while others succeed. No key comes twice in a call.
type BatchStore interface {
	ClaimBatch(ctx context.Context, cs []Claim) ([]Answer, []error)
	RenewBatch(ctx context.Context, cs []Claim) ([]Renewal, []error)
	CompleteBatch(ctx context.Context, cs []Completion) []error
	ReleaseBatch(ctx context.Context, rs []Release) []error
}

// BatchTransactor is a Transactor that can commit the marks of a batch together. A
// batch of more than one message has no transaction on any other.
type BatchTransactor interface {
	// PrepareBatch is Prepare for claims that are sorted by their ids.
	PrepareBatch(ctx context.Context, cs []Claim) (BatchTransaction, error)
}

// BatchTransaction is the Transaction of a batch.
type BatchTransaction interface {
	Transaction
	// CommitBatch takes the place of Commit. It gets a completion for each claim, in
	// the same order, and commits all of them or none.
	CommitBatch(ctx context.Context, cs []Completion) error
}

// maxSideBySide is how many calls of one batch go at once to a store or a lock backend
// that has no batch methods. Each may take a connection.
const maxSideBySide = 16

// AsBatch returns the store if it is a BatchStore. For any other it returns one that
// makes a call for each item, 16 at a time.
func AsBatch(store Store) BatchStore {
	if batched, ok := store.(BatchStore); ok {
		return batched
	}
	return sideBySide{store}
}

type sideBySide struct{ store Store }

func (s sideBySide) ClaimBatch(ctx context.Context, cs []Claim) ([]Answer, []error) {
	return fanout.Map(cs, maxSideBySide, func(c Claim) (Answer, error) { return s.store.Claim(ctx, c) })
}

func (s sideBySide) RenewBatch(ctx context.Context, cs []Claim) ([]Renewal, []error) {
	return fanout.Map(cs, maxSideBySide, func(c Claim) (Renewal, error) { return s.store.Renew(ctx, c) })
}

func (s sideBySide) CompleteBatch(ctx context.Context, cs []Completion) []error {
	return fanout.Each(len(cs), maxSideBySide, func(i int) error { return s.store.Complete(ctx, cs[i]) })
}

func (s sideBySide) ReleaseBatch(ctx context.Context, rs []Release) []error {
	return fanout.Each(len(rs), maxSideBySide, func(i int) error { return s.store.Release(ctx, rs[i]) })
}
