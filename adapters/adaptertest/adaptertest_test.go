package adaptertest

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/delivery"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type message struct {
	position  int
	id        string
	taken     bool
	confirmed bool
}

// bugs are the mistakes that memoryQueue's adapter can make.
type bugs struct {
	acksFirst, acksErrors, neverAcks, ignoresIDs, dropsLetters, oneAtATime, doesNotDrain, hidesRefusal, ignoresGrace bool
}

// memoryQueue is a broker in memory, with an adapter on package delivery.
type memoryQueue struct {
	bugs
	mu       sync.Mutex
	messages []*message
}

func newMemoryQueue(b bugs) Queue {
	q := &memoryQueue{bugs: b}
	return Queue{Publish: q.publish, Consume: q.consume, Unacknowledged: q.unacknowledged}
}

func (q *memoryQueue) publish(_ context.Context, id string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.messages = append(q.messages, &message{position: len(q.messages), id: id})
	return nil
}

func (q *memoryQueue) unacknowledged(context.Context) (n int, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, m := range q.messages {
		if !m.confirmed {
			n++
		}
	}
	return n, nil
}

func (q *memoryQueue) take() *message {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.messages, func(m *message) bool { return !m.taken && !m.confirmed })
	if i < 0 {
		return nil
	}
	q.messages[i].taken, q.messages[i].confirmed = true, q.acksFirst
	return q.messages[i]
}

func (q *memoryQueue) answer(m *message, ack bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	m.taken, m.confirmed = ack, m.confirmed || ack && !q.neverAcks
}

func (q *memoryQueue) consume(ctx context.Context, s Setup) error {
	cfg := delivery.Config[*message]{
		Position:    func(m *message) string { return strconv.Itoa(m.position) },
		Concurrency: s.Concurrency, MaxAttempts: s.MaxAttempts, MinBackoff: s.MinBackoff, MaxBackoff: s.MaxBackoff,
		Grace: s.Grace, Observer: s.Observer, Logger: s.Logger,
	}
	if !q.ignoresIDs {
		cfg.ID = func(m *message) (string, error) { return m.id, nil }
	}
	if q.ignoresGrace {
		cfg.Grace = time.Millisecond
	}
	if s.DeadLetter != nil {
		cfg.DeadLetter = func(ctx context.Context, _ *message, f adapters.Failure) error {
			if err := s.DeadLetter(ctx, f); !q.dropsLetters {
				return err
			}
			return nil
		}
	}
	handler, err := delivery.NewHandler(s.Guard, func(ctx context.Context, m *message) error { return s.Handle(ctx, m.id) }, cfg)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var running sync.WaitGroup
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		m := q.take()
		if m == nil {
			continue
		}
		running.Go(func() {
			err := handler.Process(ctx, m)
			if q.answer(m, err == nil || q.acksErrors); errors.Is(err, lock.ErrInvalid) {
				stop(err)
			}
		})
		if q.oneAtATime {
			running.Wait()
		}
	}
	if !q.doesNotDrain {
		running.Wait()
	}
	if cause := context.Cause(ctx); errors.Is(cause, lock.ErrInvalid) && !q.hidesRefusal {
		return cause
	}
	return nil
}

func TestAnAdapterOnPackageDeliveryPasses(t *testing.T) {
	Run(t, func(*testing.T) Queue { return newMemoryQueue(bugs{}) })
}

// verdict takes the failures of a check that is meant to fail.
type verdict struct {
	testing.TB
	failed atomic.Bool
}

func (v *verdict) Errorf(string, ...any) { v.failed.Store(true) }
func (v *verdict) FailNow()              { runtime.Goexit() }

func TestEachBrokenAdapterFails(t *testing.T) {
	for _, c := range []struct {
		bugs  bugs
		check string
	}{
		{bugs{acksFirst: true}, "a shutdown cancels a handler after its grace"},
		{bugs{neverAcks: true}, "a failure is retried"},
		{bugs{acksErrors: true}, "a message that runs elsewhere is not done"},
		{bugs{acksErrors: true}, "an outage of the store only delays"},
		{bugs{acksErrors: true}, "a held message stays and stops no other"},
		{bugs{neverAcks: true}, "a panic is retried as interrupted"},
		{bugs{neverAcks: true}, "a postponement does not count"},
		{bugs{ignoresIDs: true}, "copies run once and are all acknowledged"},
		{bugs{ignoresIDs: true}, "two instances run each id once"},
		{bugs{ignoresIDs: true}, "what cannot succeed is dead-lettered"},
		{bugs{dropsLetters: true}, "a dead letter that is refused stays at the queue"},
		{bugs{oneAtATime: true}, "a held message stays and stops no other"},
		{bugs{doesNotDrain: true}, "a shutdown waits for a running handler"},
		{bugs{ignoresGrace: true}, "a shutdown waits for a running handler"},
		{bugs{hidesRefusal: true}, "a store that refuses its settings stops it"},
	} {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { time.Sleep(time.Hour) }) // What a broken adapter has left running ends.
			v := &verdict{TB: t}
			var check sync.WaitGroup
			check.Go(func() { checks[c.check](newSuite(v, newMemoryQueue(c.bugs))) })
			check.Wait()
			assert.True(t, v.failed.Load(), "%q passes with %+v", c.check, c.bugs)
		})
	}
}
