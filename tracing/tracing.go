// Package tracing makes OpenTelemetry spans for guarded handlers, and carries their traces
// through the outbox. docs/tracing.md lists the spans and their attributes.
package tracing

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	oteltrace "go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/internal/trace"
	"github.com/onceward/onceward/middleware"
)

const instrumentationScope = "github.com/onceward/onceward/tracing"

// Config sets up a Tracer. The zero value works.
type Config struct {
	// Provider makes the spans. Default otel.GetTracerProvider().
	Provider oteltrace.TracerProvider
	// Propagator reads and writes a trace in a message's headers. The default is W3C Trace
	// Context and Baggage, since OpenTelemetry's global one does nothing until it is set.
	Propagator propagation.TextMapPropagator
}

// New returns a Tracer for middleware.Config and outbox.Config. A guard's adapters use its
// Tracer too. It is safe for concurrent use.
func New(cfg Config) *middleware.Tracer {
	if cfg.Provider == nil {
		cfg.Provider = otel.GetTracerProvider()
	}
	if cfg.Propagator == nil {
		cfg.Propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	return (*middleware.Tracer)(trace.Hide(&tracer{otel: cfg.Provider.Tracer(instrumentationScope), propagator: cfg.Propagator}))
}

type tracer struct {
	otel       oteltrace.Tracer
	propagator propagation.TextMapPropagator
}

func (t *tracer) Headers(ctx context.Context) map[string]string {
	headers := propagation.MapCarrier{}
	t.propagator.Inject(ctx, headers)
	return headers
}

func (t *tracer) Start(ctx context.Context, try trace.Try) trace.Span {
	s := &span{tracer: t, batch: try.Batch}
	name, kind := "onceward "+try.Scope, oteltrace.SpanKindInternal
	if try.Message.System != "" {
		name, kind = operation+" "+try.Message.Destination, oteltrace.SpanKindConsumer
	}
	var links []oteltrace.Link
	if !try.Batch {
		sent := t.extract(try.Message)
		s.baggage = baggage.FromContext(sent)
		if producer := oteltrace.SpanContextFromContext(sent); producer.IsValid() {
			links = append(links, oteltrace.Link{SpanContext: producer})
			if ambient := oteltrace.LinkFromContext(ctx); ambient.SpanContext.IsValid() && ambient.SpanContext.SpanID() != producer.SpanID() {
				links = append(links, ambient)
			}
			ctx = oteltrace.ContextWithRemoteSpanContext(ctx, producer)
		}
	}
	_, s.otel = t.otel.Start(ctx, name, oteltrace.WithSpanKind(kind), oteltrace.WithTimestamp(try.Began),
		oteltrace.WithLinks(links...), oteltrace.WithAttributes(tryAttributes(try)...))
	return s
}

// extract returns a context with only what the producer has put in the headers, whose
// names match in any letter case.
func (t *tracer) extract(m trace.Message) context.Context {
	if m.Headers == nil {
		return context.Background()
	}
	headers := http.Header{}
	for name, value := range m.Headers {
		headers.Set(name, value)
	}
	return t.propagator.Extract(context.Background(), propagation.HeaderCarrier(headers))
}
