package dedup

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/lock"
)

// maxSwaps bounds the tries of one compare-and-swap.
const maxSwaps = 8

// WithLock returns a Store that makes each step a call of its own: check the
// marks, take a lock on the backend, check again and write "started"; then,
// after the handler, mark and unlock. So ZooKeeper can hold the lock while Redis
// or SQL holds the marks. The lock's name is "onceward:<scope>:<id>".
//
// The started record carries the lease too, and either it or the lock keeps
// others out. Instances can therefore move between a store and WithLock over the
// same store's marks one at a time.
func WithLock(backend lock.Backend, marks Marks) Store {
	return &steps{backend: backend, marks: marks}
}

type steps struct {
	backend lock.Backend
	marks   Marks
}

func (s *steps) Claim(ctx context.Context, c Claim) (Answer, error) {
	if s.backend == nil || s.marks == nil {
		return Answer{}, fmt.Errorf("dedup: %w: WithLock needs both a backend and marks", lock.ErrInvalid)
	}
	record, err := s.marks.Load(ctx, c.Key)
	if err != nil {
		return Answer{}, err
	}
	if answer, refused := refusal(record, c); refused {
		return answer, nil
	}

	// After an error the lock is left to run out. The owner may claim again,
	// and an unlock that arrived late would then let a second holder in.
	grant, err := s.backend.Acquire(ctx, request(c))
	if errors.Is(err, lock.ErrBusy) {
		return Answer{Verdict: Busy}, nil
	} else if err != nil {
		return Answer{}, err
	}
	c.Lease = grant.Lease

	var answer Answer
	err = s.update(ctx, c.Key, func(old Record) (Record, bool) {
		var refused bool
		if answer, refused = refusal(old, c); refused {
			return old, false
		}
		started := old.ClaimedBy(c)
		answer = Answer{
			Verdict: Acquired, Lease: c.Lease, History: started.History,
			TookOver: started.History.Takeovers > old.History.Takeovers,
		}
		return started, true
	})
	if err != nil {
		return Answer{}, err
	}
	if answer.Verdict != Acquired {
		s.unlock(ctx, c)
	}
	return answer, nil
}

func (s *steps) Renew(ctx context.Context, c Claim) (Renewal, error) {
	grant, err := s.backend.Renew(ctx, request(c))
	if err != nil {
		return Renewal{}, err
	}
	c.Lease = grant.Lease
	var ours bool
	err = s.update(ctx, c.Key, func(old Record) (Record, bool) {
		ours = owns(old, c)
		return old.ClaimedBy(c), ours
	})
	if err == nil && !ours {
		err = lock.ErrLeaseLost
	}
	return Renewal{Lease: c.Lease}, err
}

func (s *steps) Complete(ctx context.Context, c Completion) error {
	err := s.update(ctx, c.Key, func(old Record) (Record, bool) {
		if old.State == Done {
			// Written again, since an earlier try may be stored but unconfirmed.
			c.Kept = old.Kept
		}
		return c.Record(), true
	})
	if err == nil {
		s.unlock(ctx, c.Claim)
	}
	return err
}

func (s *steps) Release(ctx context.Context, r Release) error {
	err := s.update(ctx, r.Key, func(old Record) (Record, bool) {
		return r.Record(), owns(old, r.Claim)
	})
	if err == nil {
		s.unlock(ctx, r.Claim)
	}
	return err
}

// update stores what change makes of the latest record, unless it reports false.
func (s *steps) update(ctx context.Context, key Key, change func(Record) (Record, bool)) error {
	for range maxSwaps {
		old, err := s.marks.Load(ctx, key)
		if err != nil {
			return err
		}
		next, write := change(old)
		if !write {
			return nil
		}
		if swapped, err := s.marks.Swap(ctx, Swap{Key: key, Old: old, New: next}); swapped || err != nil {
			return err
		}
	}
	return fmt.Errorf("dedup: the record changed under %d tries in a row", maxSwaps)
}

// unlock may fail: the record is already right, and the lock runs out.
func (s *steps) unlock(ctx context.Context, c Claim) {
	_ = s.backend.Release(ctx, request(c))
}

func refusal(r Record, c Claim) (Answer, bool) {
	if r.State == Done {
		return Answer{Verdict: Duplicate, Kept: r.Kept}, true
	}
	return Answer{Verdict: Busy}, r.State == Running && r.Owner != c.Owner && r.Lease > 0
}

func owns(r Record, c Claim) bool {
	return r.State == Running && r.Owner == c.Owner
}

func request(c Claim) lock.Request {
	return lock.Request{Name: "onceward:" + c.Scope + ":" + c.ID, Owner: c.Owner, Holder: c.Holder, Lease: c.Lease}
}
