package dedup

import "context"

// BatchStore is a Store that serves many messages in shared round trips. Each
// method does what Store's does for every item, and returns slices with one element
// for each. Some items may fail while others succeed. No key comes twice in a call.
type BatchStore interface {
	// ClaimBatch is Store.Claim for each of cs.
	ClaimBatch(ctx context.Context, cs []Claim) ([]Answer, []error)
	// RenewBatch is Store.Renew for each of cs.
	RenewBatch(ctx context.Context, cs []Claim) ([]Renewal, []error)
	// CompleteBatch is Store.Complete for each of cs.
	CompleteBatch(ctx context.Context, cs []Completion) []error
	// ReleaseBatch is Store.Release for each of rs.
	ReleaseBatch(ctx context.Context, rs []Release) []error
}

// BatchTransactor is a Transactor that can commit the marks of a batch together. On a
// store that is only a Transactor, a batch of more than one message has no transaction.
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
