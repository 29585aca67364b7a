package testkit

import (
	"context"

	"github.com/onceward/onceward/dedup"
)

// Flaky is a Store that asks Before ahead of each call, with "claim", "renew",
// "complete" or "release". An error from Before takes the call's place.
type Flaky struct {
	dedup.Store
	Before func(ctx context.Context, op, id string) error
}

// Claim implements dedup.Store.
func (f Flaky) Claim(ctx context.Context, c dedup.Claim) (dedup.Answer, error) {
	if err := f.Before(ctx, "claim", c.ID); err != nil {
		return dedup.Answer{}, err
	}
	return f.Store.Claim(ctx, c)
}

// Renew implements dedup.Store.
func (f Flaky) Renew(ctx context.Context, c dedup.Claim) (dedup.Renewal, error) {
	if err := f.Before(ctx, "renew", c.ID); err != nil {
		return dedup.Renewal{}, err
	}
	return f.Store.Renew(ctx, c)
}

// Complete implements dedup.Store.
func (f Flaky) Complete(ctx context.Context, c dedup.Completion) error {
	if err := f.Before(ctx, "complete", c.ID); err != nil {
		return err
	}
	return f.Store.Complete(ctx, c)
}

// Release implements dedup.Store.
func (f Flaky) Release(ctx context.Context, r dedup.Release) error {
	if err := f.Before(ctx, "release", r.ID); err != nil {
		return err
	}
	return f.Store.Release(ctx, r)
}
