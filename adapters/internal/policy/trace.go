package policy

import (
	"cmp"
	"context"
	"time"

	"github.com/onceward/onceward/internal/claim"
	"github.com/onceward/onceward/internal/trace"
)

// A message that waits is tried about once a second, and a span for each such try would
// bury the rest. So a span starts, backdated to the claim, only once the try turns out to
// be worth one: the handler or the dead letter's destination is called, or the result is new.

// lazySpan is the span of a Try or a BatchTry.
type lazySpan struct {
	began time.Time // zero without a Tracer
	span  trace.Span
}

func (p *Policy[M]) newSpan() lazySpan {
	if p.claimer.Tracer() == nil {
		return lazySpan{}
	}
	return lazySpan{began: time.Now()}
}

func (s *lazySpan) enabled() bool { return !s.began.IsZero() }

// startSpan does nothing if the span has started.
func (p *Policy[M]) startSpan(ctx context.Context, s *lazySpan, m M, batch bool) trace.Span {
	if s.span == nil {
		message := p.describe(m)
		message.Group = cmp.Or(message.Group, trace.Group(ctx))
		s.span = p.claimer.Tracer().Start(ctx, trace.Try{Scope: p.claimer.Scope(), Began: s.began, Batch: batch, Message: message})
	}
	return s.span
}

func (p *Policy[M]) describe(m M) trace.Message {
	if p.Describe == nil {
		return trace.Message{}
	}
	return p.Describe(m)
}

// isNews reports whether a try that ran nothing has ended otherwise than the job's last span.
func (j *Job[M]) isNews(step Step) bool { return step.Settled() || step.Reason != j.tracedReason }

// inSpan returns ctx inside the try's span.
func (t *Try[M]) inSpan(ctx context.Context) context.Context {
	if !t.enabled() {
		return ctx
	}
	return t.job.policy.startSpan(t.ctx, &t.lazySpan, t.job.Msg, false).Bind(ctx)
}

func (t *Try[M]) endSpan() {
	j := t.job
	if !t.enabled() || t.span == nil && (t.abandoned || !j.isNews(t.step)) {
		return
	}
	j.tracedReason = t.step.Reason
	result := trace.Result{ID: t.id, Stuck: string(t.step.Reason), Err: cmp.Or(t.step.Err, t.cause)}
	switch {
	case t.started:
		result.Outcome, result.Attempt, result.Interrupted = t.outcome.String(), t.history.Attempts, t.history.Interrupted
	case t.step.Settled() && !t.deadLettered:
		result.Outcome, result.Err = claim.Duplicate.String(), nil
	default:
		result.Outcome = claim.NotRun.String()
	}
	result.DeadLettered = t.deadLettered
	j.policy.startSpan(t.ctx, &t.lazySpan, j.Msg, false).End(result)
}

// inSpan returns ctx inside the batch's span.
func (t *BatchTry[M]) inSpan(ctx context.Context) context.Context {
	if !t.enabled() {
		return ctx
	}
	return t.policy.startSpan(t.ctx, &t.lazySpan, t.jobs[0].Msg, true).Bind(ctx)
}

// endSpan reports the members that ran, and those whose result is new. The batch is closed.
func (t *BatchTry[M]) endSpan() {
	if !t.enabled() {
		return
	}
	var results []trace.Result
	for i, j := range t.jobs {
		result := t.batch.Members[i].TraceResult()
		if result.Attempt == 0 && (t.quiet[i] || !j.isNews(t.steps[i])) {
			continue
		}
		if result.Message = t.policy.describe(j.Msg); !t.quiet[i] {
			j.tracedReason, result.Stuck = t.steps[i].Reason, string(t.steps[i].Reason)
		}
		results = append(results, result)
	}
	if len(results) > 0 {
		t.policy.startSpan(t.ctx, &t.lazySpan, t.jobs[0].Msg, true).End(results...)
	}
}
