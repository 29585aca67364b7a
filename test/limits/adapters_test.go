//go:build linux

package limits_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	segmentio "github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/delivery"
	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/adapters/kafkago"
	"github.com/onceward/onceward/test/testserver"
)

// nested returns an event whose arrays and objects are depth levels deep.
func nested(depth int) *sarama.ConsumerMessage {
	data := strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1)
	return &sarama.ConsumerMessage{Value: []byte(`{"data": ` + data + `, "specversion": "1.0", "source": "shop", "id": "1"}`)}
}

func TestAdapters(t *testing.T) {
	configure := func(t *testing.T, cfg kafka.Config) error {
		return errorOf(kafka.NewBatchHandler(newGuard(t), func(context.Context, []*sarama.ConsumerMessage) error { return nil }, cfg))
	}
	// process returns the error of Process, or else the cause of a dead letter.
	process := func(t *testing.T, position string, id func(string) (string, error)) (cause error) {
		h, err := delivery.NewHandler(newGuard(t), func(context.Context, string) error { return nil }, delivery.Config[string]{
			Position: func(m string) string { return m }, ID: id,
			DeadLetter: func(_ context.Context, _ string, f adapters.Failure) error { cause = f.Err; return nil },
		})
		require.NoError(t, err)
		if err := h.Process(t.Context(), position); err != nil {
			return err
		}
		return cause
	}
	check(t, usualCaps, []limit{
		{"position", 1000, huge, "Position.*1 to 1000", func(t *testing.T, n int) error { return process(t, text(n), nil) }},
		{"a message's id", 1024, huge, "the limit is 1024", func(t *testing.T, n int) error {
			return process(t, "position", func(string) (string, error) { return text(n), nil })
		}},
		{"a huge exponent as an id", 1024, 1 << 20, "the limit is 1024", func(t *testing.T, n int) error {
			m := &sarama.ConsumerMessage{Value: []byte(`{"id":1e` + strings.Repeat("9", n-2) + `}`)}
			return process(t, "position", func(string) (string, error) { return kafka.JSONField("id")(m) })
		}},
		{"depth for JSONField", 10_000, huge, "max depth", func(_ *testing.T, n int) error { return errorOf(kafka.JSONField("id")(nested(n))) }},
		{"depth for CloudEvent", 10_000, huge, "max depth", func(_ *testing.T, n int) error { return errorOf(kafka.CloudEvent()(nested(n))) }},
		{"depth for CanonicalJSON", 10_000, huge, "compared as it is", func(_ *testing.T, n int) error {
			if m := nested(n); bytes.Equal(kafka.CanonicalJSON(m), m.Value) {
				return errors.New("it is compared as it is")
			}
			return nil
		}},
		{"topic", 249, huge, "1 to 249", func(t *testing.T, n int) error {
			h, err := kafkago.NewHandler(newGuard(t), func(context.Context, segmentio.Message) error { return nil }, kafkago.Config{})
			require.NoError(t, err)
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			return h.Run(ended, segmentio.ConsumerGroupConfig{ID: "group", Brokers: []string{testserver.FreeAddr(t)}, Topics: []string{text(n)}})
		}},

		{"BatchSize", 10_000, math.MaxInt, "BatchSize.*1 to 10000", func(t *testing.T, n int) error { return configure(t, kafka.Config{BatchSize: n}) }},
		{"BatchBytes", 1 << 30, math.MaxInt, "BatchBytes.*1 to 1073741824", func(t *testing.T, n int) error { return configure(t, kafka.Config{BatchBytes: n}) }},
		{"BatchWait", int64(time.Hour), math.MaxInt64, "BatchWait.*to 1h", func(t *testing.T, n int) error {
			return configure(t, kafka.Config{BatchWait: time.Duration(n)})
		}},
		{"Concurrency", 1 << 16, math.MaxInt, "Concurrency.*1 to 65536", func(t *testing.T, n int) error { return configure(t, kafka.Config{Concurrency: n}) }},
		{"BreakAfter", 1 << 16, math.MaxInt, "BreakAfter.*2 to 65536", func(t *testing.T, n int) error { return configure(t, kafka.Config{BreakAfter: n}) }},
		{"MaxAttempts", math.MaxInt32, math.MaxInt, "MaxAttempts.*1 to 2147483647", func(t *testing.T, n int) error { return configure(t, kafka.Config{MaxAttempts: n}) }},
		{"MaxPending", 1 << 20, math.MaxInt, "MaxPending.*1 to 1048576", func(t *testing.T, n int) error { return configure(t, kafka.Config{MaxPending: n}) }},
		{"MaxPendingBytes", math.MaxInt32, math.MaxInt, "MaxPendingBytes.*1 to 2147483647", func(t *testing.T, n int) error {
			return configure(t, kafka.Config{MaxPendingBytes: n})
		}},
	})
}
