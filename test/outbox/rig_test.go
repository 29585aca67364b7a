// Package outbox_test runs the outbox on the real databases and brokers.
package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/identity"
	"github.com/onceward/onceward/internal/outboxcore"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/outbox"
	"github.com/onceward/onceward/test/testdb"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var errBoom = errors.New("boom")

// rig is an outbox of its own name.
type rig struct {
	*testing.T
	server testdb.DB
	db     *sql.DB
	name   string
	box    *outbox.Box
}

func newRig(t *testing.T, server testdb.DB) *rig {
	r := &rig{T: t, server: server, db: server.With("sqlite", "_pragma=busy_timeout(10000)").Open(t), name: "t" + identity.Owner()}
	require.NoError(t, outbox.Migrate(t.Context(), r.db))
	r.box = r.open(outbox.Config{})
	return r
}

// open returns the same outbox as another process would have it.
func (r *rig) open(cfg outbox.Config) *outbox.Box {
	cfg.Name = r.name
	box, err := outbox.New(r.Context(), r.db, cfg)
	require.NoError(r, err)
	return box
}

// openRetrying is open for a box that tries its refused rows again at the given interval.
func (r *rig) openRetrying(every time.Duration, cfg outbox.Config) *outbox.Box {
	box := r.open(cfg)
	outboxcore.SetRetryEvery((*outboxcore.Box)(box), every)
	return box
}

// keyed makes a message of each value, whose first letter is its key.
func keyed(topic string, values ...string) (messages []outbox.Message) {
	for _, value := range values {
		messages = append(messages, outbox.Message{Topic: topic, Key: []byte(value[:1]), Value: []byte(value)})
	}
	return messages
}

func (r *rig) begin(box *outbox.Box, messages ...outbox.Message) *sql.Tx {
	tx, err := r.db.BeginTx(r.Context(), nil)
	require.NoError(r, err)
	require.NoError(r, box.Add(r.Context(), tx, messages...))
	return tx
}

func (r *rig) add(messages ...outbox.Message) {
	require.NoError(r, r.begin(r.box, messages...).Commit())
}

func (r *rig) relay(box *outbox.Box, publisher outbox.Publisher) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := testkit.Go(func() error { return box.Relay(ctx, publisher) })
	stop = sync.OnceFunc(func() { cancel(); assert.NoError(r, testkit.Recv(r, done)) })
	r.Cleanup(stop)
	return stop
}

func (r *rig) stats() outbox.Stats {
	stats, err := r.box.Stats(r.Context())
	require.NoError(r, err)
	return stats
}

func (r *rig) awaitBacklog(backlog, stuck int) {
	r.Helper()
	testkit.Until(r, "the backlog is as expected", func() bool { s := r.stats(); return s.Backlog == backlog && s.Stuck == stuck })
}

// broker is a Publisher that keeps what it confirms.
type broker struct {
	stored testkit.List[outbox.Record]
	calls  atomic.Int64
	// refuse, if set, can fail a record.
	refuse func(outbox.Record) error
}

func (b *broker) Publish(_ context.Context, records []outbox.Record) []error {
	b.calls.Add(1)
	errs := make([]error, len(records))
	for i, record := range slices.Backward(records) { // A broker may store them in any order.
		if b.refuse != nil {
			errs[i] = b.refuse(record)
		}
		if errs[i] == nil {
			b.stored.Add(record)
		}
	}
	return errs
}

// values returns those that start with prefix, in the order in which they were stored.
func (b *broker) values(prefix string) (values []string) {
	for _, record := range b.stored.All() {
		if strings.HasPrefix(string(record.Value), prefix) {
			values = append(values, string(record.Value))
		}
	}
	return values
}

type publisherFunc func(context.Context, []outbox.Record) []error

func (f publisherFunc) Publish(ctx context.Context, records []outbox.Record) []error {
	return f(ctx, records)
}

func numbered(prefix string, n int) (values []string) {
	for i := range n {
		values = append(values, fmt.Sprint(prefix, i))
	}
	return values
}
