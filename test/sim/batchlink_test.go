package sim

import (
	"context"
	"slices"

	"github.com/onceward/onceward/dedup"
)

// batchLink is a link on which a batch takes one round trip, and meets its fault as a whole.
type batchLink struct{ link }

var _ dedup.BatchStore = batchLink{}

// sendBatch makes call for each item. It returns no answers unless the reply came.
func sendBatch[Item, Answer any](ctx context.Context, l link, op string, items []Item,
	claimOf func(Item) dedup.Claim, call func(*store, context.Context, Item) (Answer, error),
) ([]Answer, []error) {
	items = slices.Clone(items) // The request may outlive the call.
	answers, errs := make([]Answer, len(items)), make([]error, len(items))
	req := request{op: op, claim: claimOf(items[0]), execute: func(ctx context.Context, s *store) ([]event, error) {
		for i, item := range items {
			answers[i], errs[i] = call(s, ctx, item)
		}
		return nil, nil
	}}
	for _, item := range items[1:] {
		req.others = append(req.others, claimOf(item))
	}
	if err := l.send(ctx, req); err != nil {
		return make([]Answer, len(items)), slices.Repeat([]error{err}, len(items))
	}
	return answers, errs
}

func itself(c dedup.Claim) dedup.Claim { return c }

func (b batchLink) ClaimBatch(ctx context.Context, cs []dedup.Claim) ([]dedup.Answer, []error) {
	answers, errs := sendBatch(ctx, b.link, "Claim", cs, itself, (*store).Claim)
	for i, answer := range answers {
		b.noteAnswer(cs[i], answer)
	}
	return answers, errs
}

func (b batchLink) RenewBatch(ctx context.Context, cs []dedup.Claim) ([]dedup.Renewal, []error) {
	return sendBatch(ctx, b.link, "Renew", cs, itself, (*store).Renew)
}

func (b batchLink) CompleteBatch(ctx context.Context, cs []dedup.Completion) []error {
	_, errs := sendBatch(ctx, b.link, "Complete", cs, func(c dedup.Completion) dedup.Claim { return c.Claim },
		func(s *store, ctx context.Context, c dedup.Completion) (struct{}, error) {
			return struct{}{}, s.Complete(ctx, c)
		})
	return errs
}

func (b batchLink) ReleaseBatch(ctx context.Context, rs []dedup.Release) []error {
	_, errs := sendBatch(ctx, b.link, "Release", rs, func(r dedup.Release) dedup.Claim { return r.Claim },
		func(s *store, ctx context.Context, r dedup.Release) (struct{}, error) {
			return struct{}{}, s.Release(ctx, r)
		})
	return errs
}
