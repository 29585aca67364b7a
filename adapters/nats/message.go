package nats

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/claim"
	"github.com/onceward/onceward/internal/trace"
	"github.com/onceward/onceward/middleware"
)

// message is what user code gets. An Ack from any copy settles all copies, so a
// handler's own answer must not reach the server before the mark. Its first answer
// is kept instead, and later ones change nothing, as in nats.go.
type message struct {
	jetstream.Msg
	answer atomic.Pointer[error] // points to nil after an Ack
}

func (m *message) Ack() error                      { return m.keep(nil) }
func (m *message) DoubleAck(context.Context) error { return m.keep(nil) }

func (m *message) Nak() error { return m.keep(errNak) }

func (m *message) NakWithDelay(d time.Duration) error {
	return m.keep(middleware.Later(errNak, d))
}

func (m *message) Term() error { return m.TermWithReason("no reason given") }

func (m *message) TermWithReason(reason string) error {
	return m.keep(middleware.Permanent(errors.New("the handler called Term: " + reason)))
}

var errNak = errors.New("the handler called Nak")

func (m *message) keep(answer error) error {
	m.answer.CompareAndSwap(nil, &answer)
	return nil
}

// withAckOverride makes handle's Nak or Term its result, if it returns nil.
func withAckOverride(handle func(context.Context, jetstream.Msg) error) func(context.Context, jetstream.Msg) error {
	if handle == nil {
		return nil
	}
	return func(ctx context.Context, delivered jetstream.Msg) error {
		m := &message{Msg: delivered.(*message).Msg} // Each run answers afresh.
		err := handle(ctx, m)
		if answer := m.answer.Load(); err == nil && answer != nil {
			return *answer
		}
		return err
	}
}

// withAckOverrides does the same for each message of a batch.
func withAckOverrides(handle func(context.Context, []jetstream.Msg) error) func(context.Context, []jetstream.Msg) error {
	if handle == nil {
		return nil
	}
	return func(ctx context.Context, delivered []jetstream.Msg) error {
		answering := make([]message, len(delivered))
		for i := range delivered {
			answering[i].Msg, delivered[i] = delivered[i].(*message).Msg, &answering[i]
		}
		err := handle(ctx, delivered)
		named, ok := claim.AsBatchError(err)
		if err != nil && !ok {
			return err
		}
		failed := middleware.BatchError{}
		maps.Copy(failed, named)
		for i := range answering {
			if answer := answering[i].answer.Load(); answer != nil && *answer != nil && failed[i] == nil {
				failed[i] = *answer
			}
		}
		if len(failed) == 0 {
			return nil
		}
		return failed
	}
}

// describe says where a message is from, for its span.
func describe(m jetstream.Msg) trace.Message {
	meta, _ := m.Metadata() // settle has checked it.
	return trace.Message{
		System: trace.NATS, Destination: meta.Stream, Group: meta.Consumer, Subject: m.Subject(), Sequence: meta.Sequence.Stream,
		Headers: func(yield func(name, value string) bool) {
			for name := range m.Headers() {
				if !yield(name, m.Headers().Get(name)) {
					return
				}
			}
		},
	}
}
