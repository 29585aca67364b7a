package claim

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/dedup"
)

// unconfirmed is a claim or a release that ended in an error, and so may or may
// not be stored. Left alone, either would end as a claim that ran out: the message
// would wait for a lease, and then run as interrupted for no reason.
type unconfirmed struct {
	// owner is set for a claim. The next claim of the id goes out under the same
	// token, so that it acquires the first if that was stored.
	owner string

	// release is sent again before the next claim. That claim needs a new token:
	// the first release may yet arrive, and would end it.
	release    *dedup.Release
	backoffEnd time.Time
}

// releaseAgain returns the release with what is left of its backoff.
func (u unconfirmed) releaseAgain() dedup.Release {
	release := *u.release
	release.Backoff = max(0, time.Until(u.backoffEnd))
	return release
}

// maxUnpinned bounds the unconfirmed writes that nobody has promised to come back
// for. Beyond it, each new one displaces another. The pinned ones are bounded by
// the adapters' MaxPending.
const maxUnpinned = 16384

// unconfirmedWrites holds the latest unconfirmed write of each id.
type unconfirmedWrites struct {
	size atomic.Int64 // of both maps, so that a healthy store costs no lock

	mu               sync.Mutex // guards the maps
	pinned, unpinned map[string]unconfirmed
}

func (u *unconfirmedWrites) put(id string, write unconfirmed, pinned bool) {
	u.mu.Lock()
	defer u.unlock()
	u.putLocked(id, write, pinned)
}

func (u *unconfirmedWrites) putLocked(id string, write unconfirmed, pinned bool) {
	if u.pinned == nil {
		u.pinned, u.unpinned = map[string]unconfirmed{}, map[string]unconfirmed{}
	}
	if pinned {
		u.pinned[id] = write
		return
	}
	if len(u.unpinned) >= maxUnpinned {
		for other := range u.unpinned {
			delete(u.unpinned, other)
			break
		}
	}
	u.unpinned[id] = write
}

// take removes the id's write and returns it, or the zero value.
func (u *unconfirmedWrites) take(id string) unconfirmed {
	if u.size.Load() == 0 {
		return unconfirmed{}
	}
	u.mu.Lock()
	defer u.unlock()
	write, ok := u.pinned[id]
	if !ok {
		write = u.unpinned[id]
	}
	delete(u.pinned, id)
	delete(u.unpinned, id)
	return write
}

func (u *unconfirmedWrites) unlock() {
	size := len(u.pinned) + len(u.unpinned)
	if u.size.Store(int64(size)); size == 0 {
		u.pinned, u.unpinned = nil, nil // A map never shrinks.
	}
	u.mu.Unlock()
}

// Unpin says that the owner of Options.Pinned will not claim the id again.
func (c *Claimer) Unpin(id string) {
	u := &c.unconfirmed
	if u.size.Load() == 0 {
		return
	}
	u.mu.Lock()
	defer u.unlock()
	if write, ok := u.pinned[id]; ok {
		delete(u.pinned, id)
		u.putLocked(id, write, false)
	}
}
