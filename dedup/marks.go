package dedup

import "context"

// Marks is plain storage for records, which is all that WithLock needs beside
// a lock. The rules for a Store's methods hold here too.
type Marks interface {
	// Load returns the latest record, with its Lease and Retention counted down
	// by the store's clock. An expired record is Absent.
	Load(ctx context.Context, key Key) (Record, error)
	// Swap stores s.New if the record still has s.Old.Version, and reports
	// whether it did. A Swap that was sent twice may report false for its own
	// write, so the caller loads again.
	Swap(ctx context.Context, s Swap) (bool, error)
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
