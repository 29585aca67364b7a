//go:build linux

package limits_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/nats"
	"github.com/onceward/onceward/dedup/natsstore"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/test/testserver"
)

// order is a message that no consumer has delivered.
type order struct {
	jetstream.Msg
	data []byte
}

func (order) Subject() string                           { return "orders" }
func (order) Headers() natsgo.Header                    { return nil }
func (order) Metadata() (*jetstream.MsgMetadata, error) { return nil, jetstream.ErrNotJSMessage }
func (o order) Data() []byte                            { return o.data }

func TestNATS(t *testing.T) {
	connect := sync.OnceValue(func() jetstream.JetStream { // Only the child needs a server.
		conn, err := natsgo.Connect(testserver.NATS(t).Addr, natsgo.Timeout(testkit.Patience))
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(testkit.Patience))
		require.NoError(t, err)
		return js
	})
	// stream stores the subject of its name until the test ends.
	stream := func(t *testing.T, name string, maxMsgSize int32) {
		_, err := connect().CreateStream(t.Context(), jetstream.StreamConfig{Name: name, Storage: jetstream.MemoryStorage, MaxMsgSize: maxMsgSize})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, connect().DeleteStream(context.Background(), name)) })
	}
	check(t, usualCaps, []limit{
		{"bucket", 128, huge, "Bucket.*1 to 128", func(t *testing.T, n int) error {
			return errorOf(natsstore.New(t.Context(), connect(), natsstore.Config{Bucket: text(n)}))
		}},
		{"replicas", 5, math.MaxInt, "Replicas.*1 to 5", func(t *testing.T, n int) error {
			_, err := natsstore.New(t.Context(), connect(), natsstore.Config{Bucket: "replicated", Replicas: n})
			if _, asked := errors.AsType[*jetstream.APIError](err); asked {
				return nil // One server cannot hold five.
			}
			return err
		}},
		{"record", 765 << 10, 1 << 20, "the limit is 783360: raise max_payload", func(t *testing.T, n int) error {
			var log testkit.Log
			store, err := natsstore.New(t.Context(), connect(), natsstore.Config{Logger: log.Logger()})
			require.NoError(t, err)
			return keepResult(t, testkit.Guard(t, store, middleware.Config{StoreTimeout: testkit.Patience}), &log, n-len("d1  "))
		}},
		// A letter that is too large is halved until its parts fit.
		{"bytes of a letter that is sent in parts", 256 * 4096, huge, "even in parts", func(t *testing.T, n int) error {
			stream(t, "dead", 4096)
			return nats.DeadLetterSubject(connect(), "dead")(t.Context(), order{data: make([]byte, n)}, adapters.Failure{ID: "id"})
		}},
		{"parts of a letter that is redriven", 256, 5000, "more than 256 parts", func(t *testing.T, n int) error {
			stream(t, "dead", -1)
			stream(t, "orders", -1)
			part, err := connect().Publish(t.Context(), "dead", []byte("part"))
			require.NoError(t, err)
			_, err = connect().PublishMsg(t.Context(), &natsgo.Msg{Subject: "dead", Header: natsgo.Header{
				"Onceward-Id": {"id"}, "Onceward-Position": {"orders/1"}, "Onceward-Origin": {"orders/seq/1/1"}, "Onceward-Subject": {"orders"},
				"Onceward-Parts": {strings.Repeat(fmt.Sprint(",dead/", part.Sequence), n)[1:]},
			}})
			require.NoError(t, err)
			result, err := nats.Redrive(t.Context(), connect(), "dead", adapters.RedriveConfig{Resend: true})
			require.Equal(t, err == nil, result.Sent == 1)
			return err
		}},
	})
}
