package lock

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/identity"
	"github.com/onceward/onceward/lock/internal/expiring"
)

const (
	// memberTimeout bounds a call to one member, which may outlast the quorum's.
	memberTimeout = 5 * time.Second
	// splitWait is how long a split vote waits for members that were answering.
	splitWait = time.Second
)

// Quorum returns a Backend that holds a lock while a majority of the backends
// do: the Redlock algorithm, over an odd number of independent servers of any
// kind. It goes on without any minority of them. Every process must use the same
// set. A server that loses its data must stay away for one lease.
//
// It has no fencing tokens, because its members' cannot be compared. Its waiters
// poll. It is an Inspector, for which a majority of the backends must be.
func Quorum(backends ...Backend) (Backend, error) {
	if len(backends)%2 == 0 || slices.Contains(backends, nil) {
		return nil, fmt.Errorf("lock: Quorum got %d backends: give an odd number, none of them nil", len(backends))
	}
	return &quorum{members: slices.Clone(backends), silent: make([]atomic.Bool, len(backends))}, nil
}

type quorum struct {
	members []Backend
	silent  []atomic.Bool // the member's latest call got no answer
	ballots expiring.Table[*ballot]
}

// ballot is one try for a lock. It has an owner token of its own, so that the
// late undoing of one try cannot release what the next has acquired.
type ballot struct {
	owner      string
	memberBusy []chan struct{} // a semaphore for each member, so that its calls keep their order
	ended      atomic.Bool
}

// vote is one member's reply.
type vote struct {
	member int
	lease  time.Duration
	err    error
}

func (q *quorum) majority() int { return len(q.members)/2 + 1 }

func (q *quorum) Acquire(ctx context.Context, req Request) (Grant, error) {
	if grant, err := q.Renew(ctx, req); !errors.Is(err, ErrLeaseLost) {
		return grant, err
	}
	_ = q.Release(ctx, req) // It ends an earlier ballot that has lost its majority.
	start, b := time.Now(), &ballot{owner: identity.Owner()}
	for range q.members {
		b.memberBusy = append(b.memberBusy, make(chan struct{}, 1))
	}
	lease, err := q.count(ctx, ErrBusy, q.ask(ctx, b, req, b.acquire))
	if err == nil && time.Since(start) >= lease {
		err = fmt.Errorf("a majority took longer than the lease of %v", lease)
	}
	if err != nil {
		b.ended.Store(true)
		q.ask(ctx, b, req, release)
		return Grant{}, err
	}
	q.ballots.Touch(expiring.Key{Name: req.Name, Owner: req.Owner}, req.Lease, func() *ballot { return b })
	return Grant{Lease: lease}, nil
}

func (q *quorum) Renew(ctx context.Context, req Request) (Grant, error) {
	b, ok := q.ballots.Touch(expiring.Key{Name: req.Name, Owner: req.Owner}, req.Lease, nil)
	if !ok {
		return Grant{}, ErrLeaseLost
	}
	var won bool
	counted := make(chan struct{})
	defer close(counted)
	lease, err := q.count(ctx, ErrLeaseLost, q.ask(ctx, b, req, func(ctx context.Context, member Backend, req Request, reply func(Grant, error)) {
		grant, err := member.Renew(ctx, req)
		reply(grant, err)
		if errors.Is(err, ErrLeaseLost) {
			// A member that was busy or away joins in, so that another may fail.
			if <-counted; won {
				b.acquire(ctx, member, req, func(Grant, error) {})
			}
		}
	}))
	won = err == nil
	return Grant{Lease: lease}, err
}

func (q *quorum) Release(ctx context.Context, req Request) error {
	b, ok := q.ballots.Take(expiring.Key{Name: req.Name, Owner: req.Owner})
	if !ok {
		return ErrLeaseLost
	}
	b.ended.Store(true)
	_, err := q.count(ctx, ErrLeaseLost, q.ask(ctx, b, req, release))
	return err
}

// memberCall is a call to one member. It replies once.
type memberCall func(ctx context.Context, member Backend, req Request, reply func(Grant, error))

func (b *ballot) acquire(ctx context.Context, member Backend, req Request, reply func(Grant, error)) {
	if b.ended.Load() {
		reply(Grant{}, ErrBusy)
	} else {
		reply(member.Acquire(ctx, req))
	}
}

func release(ctx context.Context, member Backend, req Request, reply func(Grant, error)) {
	reply(Grant{}, member.Release(ctx, req))
}

// ask makes a call to all members at once. Those that are slow go on after
// the caller has left, so that they too hold the lock, or free it.
func (q *quorum) ask(ctx context.Context, b *ballot, req Request, call memberCall) <-chan vote {
	req.Owner, req.Queue = b.owner, false
	votes := make(chan vote, len(q.members))
	for i, member := range q.members {
		go func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), memberTimeout)
			defer cancel()
			select {
			case b.memberBusy[i] <- struct{}{}:
				defer func() { <-b.memberBusy[i] }()
			case <-ctx.Done():
				votes <- vote{member: i, err: ctx.Err()}
				return
			}
			call(ctx, member, req, func(grant Grant, err error) {
				q.silent[i].Store(err != nil && !isAnswer(err))
				votes <- vote{i, grant.Lease, err}
			})
		}()
	}
	return votes
}

// count returns as soon as the result is known. With a majority it is the
// shortest lease among them, less a hundredth for the drift of their clocks.
func (q *quorum) count(ctx context.Context, refusal error, votes <-chan vote) (time.Duration, error) {
	var (
		yes, no  int
		failures []error
		split    <-chan time.Time
	)
	lease, voted := time.Duration(math.MaxInt64), make([]bool, len(q.members))
	for range q.members {
		select {
		case v := <-votes:
			voted[v.member] = true
			switch {
			case v.err == nil:
				yes, lease = yes+1, min(lease, v.lease)
			case errors.Is(v.err, refusal):
				no++
			case errors.Is(v.err, ErrInvalid):
				return 0, v.err
			default:
				failures = append(failures, fmt.Errorf("backend %d: %w", v.member+1, v.err))
			}
		case <-split:
			for i := range voted {
				q.silent[i].Store(!voted[i])
			}
			return 0, refusal
		case <-ctx.Done():
			return 0, ctx.Err()
		}
		switch {
		case yes >= q.majority():
			return lease - lease/100, nil
		case no >= q.majority():
			return 0, refusal
		case len(failures) >= q.majority():
			return 0, q.unavailable(failures)
		case errors.Is(refusal, ErrBusy) && yes+no >= q.majority():
			// Contenders have split the vote. Keeping our part while we wait for a
			// dead member would keep all of them out.
			if !q.awaitsVote(voted) {
				return 0, refusal
			} else if split == nil {
				split = time.After(splitWait)
			}
		}
	}
	return 0, q.unavailable(failures)
}

// awaitsVote reports whether a member that was answering has yet to vote.
func (q *quorum) awaitsVote(voted []bool) bool {
	for i := range voted {
		if !voted[i] && !q.silent[i].Load() {
			return true
		}
	}
	return false
}

func (q *quorum) unavailable(failures []error) error {
	return fmt.Errorf("quorum %w: %d of %d backends failed: %w", ErrUnavailable, len(failures), len(q.members), errors.Join(failures...))
}
