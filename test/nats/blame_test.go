package nats_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/nats"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/etcdlock"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/test/testserver"
	"github.com/onceward/onceward/test/testserver/crashtest"
)

// These tests check that only a message's own failures count against it, and that
// one message's trouble does not hold up the others.

func TestCrashDeadLettersOnlyItsCause(t *testing.T) {
	r := newRig(t, jetstream.ConsumerConfig{AckWait: ackWait})
	r.send(crashtest.IDs()...)
	crashtest.Run(t, testserver.Redis(t).Addr, r.server.Addr, "test", func() bool { return r.info().AckFloor.Stream == crashtest.Messages })
}

// crashWorker runs in a process of its own.
func crashWorker(ctx context.Context, w *crashtest.Worker) error {
	js, err := stage.JetStream(w.BrokerAddr)
	if err != nil {
		return err
	}
	consumer, err := js.Consumer(ctx, "S", "C")
	if err != nil {
		return err
	}
	return nats.Run(ctx, consumer, w.Guard, func(ctx context.Context, _ jetstream.Msg) error { return w.Handle(ctx) }, nats.Config{
		ID: nats.Header("id"), Concurrency: crashtest.Concurrency, MaxAttempts: crashtest.MaxAttempts,
		DeadLetter: func(ctx context.Context, _ jetstream.Msg, f adapters.Failure) error { return w.DeadLetter(ctx, f) },
	})
}

func TestCopiesShareOneBackoff(t *testing.T) {
	r := newRig(t, jetstream.ConsumerConfig{AckWait: ackWait})
	r.onRedis()
	var ran testkit.List[string]
	r.send(slices.Repeat([]string{"m"}, 10)...)
	// The copy that ran waits at the server. The other nine move on to the next worker.
	for _, copies := range []int{10, 9} {
		w := r.start(nats.Config{MinBackoff: time.Hour, DeadLetter: nats.Drop}, func(ctx context.Context, m jetstream.Msg) error {
			return errors.Join(recording(&ran)(ctx, m), errBoom)
		})
		testkit.Until(t, "every copy waits for the backoff", func() bool {
			require.LessOrEqual(t, ran.Len(), 1, "runs")
			failing := slices.DeleteFunc(w.Stuck(), func(s adapters.Stuck) bool { return s.Reason != adapters.Failing })
			return len(failing) >= copies
		})
		w.stop()
	}
	assert.Equal(t, 1, ran.Len())
	assert.Equal(t, 10, r.info().NumAckPending)
}

// On a consumer with BackOff, the server lengthens the delay of a Nak by as much as
// the BackOff has grown. Here that would make the second delay most of an hour.
func TestLaterShorterThanTheBackOffStep(t *testing.T) {
	r := newRig(t, jetstream.ConsumerConfig{BackOff: []time.Duration{time.Minute, time.Hour}})
	r.onRedis()
	var (
		starts  testkit.List[time.Time]
		history testkit.List[string]
	)
	r.send("m")
	r.start(nats.Config{Observer: func(e adapters.Event) {
		switch e.Kind {
		case adapters.EventStuck:
			history.Add("listed as " + string(e.Reason))
		case adapters.EventFreed:
			history.Add("no longer listed")
		}
	}}, func(context.Context, jetstream.Msg) error {
		history.Add("run")
		if starts.Add(time.Now()) <= 2 {
			return middleware.Later(nil, time.Second)
		}
		return nil
	})
	r.awaitAcked(1)

	require.Equal(t, []string{"run", "listed as postponed", "run", "run", "no longer listed"}, history.All())
	for i, start := range starts.All()[1:] {
		assert.Greater(t, start.Sub(starts.All()[i]), 900*time.Millisecond)
	}
	assert.EqualValues(t, 2, r.deliveries(), "the second delay is spent in the process")
}

func TestLaterLongerThanTheBackOffStep(t *testing.T) {
	const growth, later = 1500 * time.Millisecond, 2 * time.Second
	r := newRig(t, jetstream.ConsumerConfig{BackOff: []time.Duration{time.Minute, time.Minute + growth}})
	r.onRedis()
	var (
		naks      testkit.List[string]
		delivered testkit.List[time.Time]
	)
	_, err := r.js.Conn().Subscribe("$JS.ACK.>", func(answer *natsgo.Msg) {
		if delay, ok := strings.CutPrefix(string(answer.Data), "-NAK "); ok {
			naks.Add(delay)
		}
	})
	require.NoError(t, err)
	r.send("m")
	r.start(nats.Config{ID: func(m jetstream.Msg) (string, error) {
		delivered.Add(time.Now())
		return string(m.Data()), nil
	}}, func(ctx context.Context, _ jetstream.Msg) error {
		if middleware.AttemptFrom(ctx).Number <= 2 {
			return middleware.Later(nil, later)
		}
		return nil
	})
	r.awaitAcked(1)

	testkit.Until(t, "both Naks are seen", func() bool { return naks.Len() >= 2 })
	nak := func(d time.Duration) string { return fmt.Sprintf(`{"delay": %d}`, d) }
	assert.Equal(t, []string{nak(later), nak(later - growth)}, naks.All())
	require.Equal(t, 3, delivered.Len())
	assert.Greater(t, delivered.All()[2].Sub(delivered.All()[1]), later*9/10, "the server adds the growth again")
}

func TestHandlersFirstAnswerWins(t *testing.T) {
	r := newRig(t, jetstream.ConsumerConfig{})
	r.onRedis()
	var letters testkit.List[string]
	r.send("Ack first", "Nak first")
	r.start(nats.Config{MaxAttempts: 1, DeadLetter: func(_ context.Context, _ jetstream.Msg, f adapters.Failure) error {
		letters.Add(f.ID)
		return nil
	}}, func(_ context.Context, m jetstream.Msg) error {
		if string(m.Data()) == "Ack first" {
			defer m.Nak() //nolint:errcheck // As users write it.
			return m.Ack()
		}
		defer m.Ack() //nolint:errcheck // As users write it.
		return m.Nak()
	})
	r.awaitAcked(2)
	assert.Equal(t, []string{"Nak first"}, letters.All())
}

func TestRunReturnsTheStoresRefusal(t *testing.T) {
	r := newRig(t, jetstream.ConsumerConfig{})
	r.onRedis()
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{testserver.Etcd(t).Addr}})
	require.NoError(t, err)
	defer etcd.Close()
	locks, err := etcdlock.New(etcd, etcdlock.Config{})
	require.NoError(t, err)
	tooShortForEtcd := middleware.Config{Lease: 500 * time.Millisecond}
	guard := testkit.Guard(t, dedup.WithLock(locks, r.store.(dedup.Marks)), tooShortForEtcd)

	var ran testkit.List[string]
	r.send("a", "b")
	err = testkit.Recv(t, testkit.Go(func() error {
		return nats.Run(t.Context(), r.consumer, guard, recording(&ran), nats.Config{MaxAttempts: 1, DeadLetter: nats.Drop})
	}))
	assert.ErrorIs(t, err, lock.ErrInvalid)
	assert.ErrorContains(t, err, "the lease is 500ms")
	assert.Empty(t, ran.All())
	info := r.info()
	assert.EqualValues(t, info.Delivered.Stream, info.NumAckPending, "none of those delivered is acknowledged")
}

func TestHangingDeadLetterHoldsUpNoOthers(t *testing.T) {
	const messages, poison = 2400, 24 // more poison than there are workers
	r := newRig(t, jetstream.ConsumerConfig{})
	r.onRedis()
	var healthy, letters testkit.List[string]
	destinationHangs, answer := context.WithCancel(t.Context())
	defer answer()
	r.send(numbered(messages)...)
	r.start(nats.Config{Concurrency: 16, DeadLetter: func(_ context.Context, _ jetstream.Msg, f adapters.Failure) error {
		letters.Add(f.ID)
		<-destinationHangs.Done()
		return nil
	}}, func(ctx context.Context, m jetstream.Msg) error {
		if n, _ := strconv.Atoi(string(m.Data())); n%(messages/poison) == 0 {
			return middleware.Permanent(errBoom)
		}
		return recording(&healthy)(ctx, m)
	})

	testkit.Until(t, "only the poison is unacknowledged", func() bool {
		info := r.info()
		return info.Delivered.Stream == messages && info.NumAckPending == poison
	})
	assert.Equal(t, messages-poison, healthy.Len())
	answer()
	r.awaitAcked(messages)
	assert.Equal(t, poison, letters.Len())
}

// codeError panics if a nil one is printed.
type codeError struct{ code int }

func (e *codeError) Error() string { return "code " + strconv.Itoa(e.code) }

func TestNilPointerOrGoexitIsAFailure(t *testing.T) {
	for cause, misbehave := range map[string]func() error{
		"a nil *nats_test.codeError": func() error { return (*codeError)(nil) },
		"runtime.Goexit":             func() error { runtime.Goexit(); return nil },
	} {
		t.Run(cause, func(t *testing.T) {
			r := newRig(t, jetstream.ConsumerConfig{})
			r.onRedis()
			var (
				ran      testkit.List[string]
				failures testkit.List[adapters.Failure]
			)
			r.send("bad", "healthy")
			w := r.start(nats.Config{MaxAttempts: 2, DeadLetter: func(_ context.Context, _ jetstream.Msg, f adapters.Failure) error {
				failures.Add(f)
				return nil
			}}, func(_ context.Context, m jetstream.Msg) error {
				if ran.Add(string(m.Data())); string(m.Data()) == "bad" {
					return misbehave()
				}
				return nil
			})
			r.awaitAcked(2)
			w.stop()

			assert.ElementsMatch(t, []string{"bad", "bad", "healthy"}, ran.All())
			require.Equal(t, 1, failures.Len())
			assert.ErrorContains(t, failures.All()[0].Err, cause)
			assert.True(t, failures.All()[0].Interrupted)
		})
	}
}
