package middleware

import (
	"context"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/claim"
	"github.com/onceward/onceward/internal/trace"
)

// Tracer makes spans. Get one from tracing.New, and put it in Config or outbox.Config.
type Tracer trace.Opaque

// do is run, inside a span if the guard has a Tracer.
func (g *Guard) do(ctx context.Context, id string, opts []Option, fn func(context.Context, *claim.Run) error) (Outcome, dedup.Kept, error) {
	tracer := g.claimer().Tracer()
	if tracer == nil {
		return g.run(ctx, id, opts, fn)
	}
	span := tracer.Start(ctx, trace.Try{Scope: g.Scope()})
	result := trace.Result{ID: id, Outcome: Failed.String(), Err: claim.ErrPanicked}
	defer func() { span.End(result) }()
	outcome, kept, err := g.run(span.Bind(ctx), id, opts, func(ctx context.Context, run *claim.Run) error {
		result.Attempt, result.Interrupted = run.History().Attempts, run.History().Interrupted
		return fn(ctx, run)
	})
	result.Outcome, result.Err = outcome.String(), err
	return outcome, kept, err
}

// traceBatch starts a batch's span. The caller defers end, to run once the batch is closed.
func (g *Guard) traceBatch(ctx context.Context, members []claim.Member) (_ context.Context, end func()) {
	tracer := g.claimer().Tracer()
	if tracer == nil || len(members) == 0 {
		return ctx, func() {}
	}
	span := tracer.Start(ctx, trace.Try{Scope: g.Scope(), Batch: true})
	return span.Bind(ctx), func() {
		results := make([]trace.Result, len(members))
		for i := range members {
			results[i] = members[i].TraceResult()
		}
		span.End(results...)
	}
}
