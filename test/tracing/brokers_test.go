package tracing_test

import (
	"context"
	"database/sql"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/nats"
	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/outbox"
	"github.com/onceward/onceward/test/testdb"
	"github.com/onceward/onceward/test/testserver"
)

const (
	traceID = "0af7651916cd43dd8448eb211c80319c"
	spanID  = "b7ad6b7169203331"
	parent  = "00-" + traceID + "-" + spanID + "-01"
)

// jetStream has a stream S with the subjects "paid" and "dead", and a consumer C of the first.
func (r *rig) jetStream() (jetstream.JetStream, jetstream.Consumer) {
	js, err := stage.JetStream(testserver.NATS(r).Addr)
	require.NoError(r, err)
	r.Cleanup(js.Conn().Close)
	_, err = js.CreateStream(r.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"paid", "dead"}})
	require.NoError(r, err)
	consumer, err := js.CreateConsumer(r.Context(), "S", jetstream.ConsumerConfig{Durable: "C", FilterSubject: "paid"})
	require.NoError(r, err)
	return js, consumer
}

func (r *rig) background(run func(context.Context) error) {
	done := testkit.Go(func() error { return run(r.Context()) })
	r.Cleanup(func() { assert.NoError(r, testkit.Recv(r, done)) })
}

func (r *rig) outbox(cfg outbox.Config) (*sql.DB, *outbox.Box) {
	db := testdb.Start(r, "sqlite").With("sqlite", "_pragma=busy_timeout(10000)").Open(r)
	require.NoError(r, outbox.Migrate(r.Context(), db))
	cfg.Tracer = r.tracer
	box, err := outbox.New(r.Context(), db, cfg)
	require.NoError(r, err)
	return db, box
}

func (r *rig) add(ctx context.Context, db *sql.DB, box *outbox.Box, messages ...outbox.Message) {
	tx, err := db.BeginTx(ctx, nil)
	require.NoError(r, err)
	require.NoError(r, box.Add(ctx, tx, messages...))
	require.NoError(r, tx.Commit())
}

func TestATraceGoesThroughTheOutboxAndADeadLetter(t *testing.T) {
	r := newRig(t)
	js, consumer := r.jetStream()
	db, box := r.outbox(outbox.Config{})
	bag, err := baggage.Parse("tenant=acme")
	require.NoError(t, err)
	ctx, checkout := r.users.Start(baggage.ContextWithBaggage(t.Context(), bag), "checkout")
	r.add(ctx, db, box, outbox.Message{Topic: "paid"})
	r.background(func(ctx context.Context) error { return box.Relay(ctx, nats.Publisher(js)) })

	var runs atomic.Int32
	r.background(func(ctx context.Context) error {
		return nats.Run(ctx, consumer, r.guard(memstore.New()), func(ctx context.Context, _ jetstream.Msg) error {
			assert.Equal(t, "acme", baggage.FromContext(ctx).Member("tenant").Value())
			if runs.Add(1) == 1 {
				return middleware.Permanent(errBoom)
			}
			return nil
		}, nats.Config{DeadLetter: nats.DeadLetterSubject(js, "dead")})
	})
	r.ended(1)
	_, err = nats.Redrive(t.Context(), js, "dead", adapters.RedriveConfig{Resend: true})
	require.NoError(t, err)

	for _, span := range r.ended(2) {
		assert.Equal(t, "process S", span.Name())
		assert.Equal(t, trace.SpanKindConsumer, span.SpanKind())
		assert.Equal(t, checkout.SpanContext().WithRemote(true), span.Parent())
		require.Len(t, span.Links(), 1)
		assert.Equal(t, span.Parent(), span.Links()[0].SpanContext)
		assert.Subset(t, span.Attributes(), []attribute.KeyValue{
			attribute.String("messaging.system", "nats"), attribute.String("messaging.operation.type", "process"),
			attribute.String("messaging.destination.name", "S"), attribute.String("messaging.consumer.group.name", "C"),
			attribute.String("messaging.nats.subject", "paid"), attribute.String("onceward.scope", "test"),
		})
	}
	assert.Regexp(t, "failed 1 _OTHER dead_lettered Error\n.* handled 2 Unset", strings.Join(r.summaries(2), "\n"))
}

type publisherFunc func([]outbox.Record)

func (f publisherFunc) Publish(_ context.Context, records []outbox.Record) []error {
	f(records)
	return make([]error, len(records))
}

func TestTheOutboxNeitherReplacesATraceNorRefusesAMessageForOne(t *testing.T) {
	r := newRig(t)
	db, box := r.outbox(outbox.Config{MaxMessageBytes: 200})
	own, plain := map[string]string{"TraceParent": parent}, map[string]string{"h": "v"}
	ctx, _ := r.users.Start(t.Context(), "checkout")
	r.add(ctx, db, box, outbox.Message{Topic: "own", Headers: own}, outbox.Message{Topic: "full", Value: make([]byte, 200)}, outbox.Message{Topic: "plain", Headers: plain})
	assert.Len(t, plain, 1, "the caller's map")

	var sent testkit.List[outbox.Record]
	r.background(func(ctx context.Context) error {
		return box.Relay(ctx, publisherFunc(func(records []outbox.Record) {
			for _, record := range records {
				sent.Add(record)
			}
		}))
	})
	testkit.Until(t, "all are sent", func() bool { return sent.Len() == 3 })
	headers := map[string]map[string]string{}
	for _, record := range sent.All() {
		headers[record.Topic] = record.Headers
	}
	assert.Equal(t, own, headers["own"])
	assert.Empty(t, headers["full"])
	assert.Equal(t, "v", headers["plain"]["h"])
	assert.Contains(t, headers["plain"]["traceparent"], trace.SpanContextFromContext(ctx).SpanID().String())
}

func TestABatchLinksToItsMembers(t *testing.T) {
	r := newRig(t)
	js, consumer := r.jetStream()
	guard := r.guard(memstore.New())
	_, err := guard.Do(t.Context(), "done", returning(nil))
	require.NoError(t, err)
	for id, header := range map[string][2]string{"a": {"traceparent", parent}, "b": {"Traceparent", parent}, "done": {"TRACEPARENT", parent}, "garbled": {"traceparent", "00-xyz"}} {
		_, err := js.PublishMsg(t.Context(), &natsgo.Msg{Subject: "paid", Header: natsgo.Header{"id": {id}, header[0]: {header[1]}}})
		require.NoError(t, err)
	}
	h, err := nats.NewBatchHandler(t.Context(), consumer, guard, func(context.Context, []jetstream.Msg) error { return nil },
		nats.Config{ID: nats.Header("id"), BatchSize: 4, BatchWait: time.Minute})
	require.NoError(t, err)
	r.background(h.Run)

	span := r.ended(2)[1]
	assert.Equal(t, "process S", span.Name())
	assert.False(t, span.Parent().IsValid())
	assert.Contains(t, span.Attributes(), attribute.Int("messaging.batch.message_count", 4))
	var links []string
	for _, link := range span.Links() {
		links = append(links, summary(link.Attributes)+" "+link.SpanContext.SpanID().String())
	}
	assert.ElementsMatch(t, []string{"a handled 1 " + spanID, "b handled 1 " + spanID, "done duplicate " + spanID, "garbled handled 1 0000000000000000"}, links)
}
