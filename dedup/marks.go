package dedup

import (
	"context"
	"iter"
)

// Marks is plain storage for records, which is all that FromMarks and WithLock
// need. The rules for a Store's methods hold here too.
type Marks interface {
	// Load returns the latest record, with its Lease and Retention counted down
	// by the store's clock. An expired record is Absent.
	Load(ctx context.Context, key Key) (Record, error)
	// Swap stores s.New if the record still has s.Old.Version, and reports
	// whether it did. A Swap that was sent twice may report false for its own
	// write, so the caller loads again.
	Swap(ctx context.Context, s Swap) (bool, error)
}

// Lister is Marks that can list a scope, for operators.
type Lister interface {
	// List yields the scope's records in no order, reading a page at a time. One
	// may come twice, or without its Kept. An error ends the sequence.
	List(ctx context.Context, scope string) iter.Seq2[Entry, error]
}

// Entry is a record and its key.
type Entry struct {
	Key
	Record
}

// Swap is a compare-and-swap of one record.
type Swap struct {
	Key
	// Old is what Load returned.
	Old Record
	// New expires after its Lease and Retention. If it is Absent, the record is
	// deleted.
	New Record
}
