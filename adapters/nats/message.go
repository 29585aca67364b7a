package nats

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/middleware"
)

// message is what user code gets. An Ack from any copy settles all copies, so a
// handler's own must not reach the server before the mark. Its Nak or Term is
// kept, and stands in for a nil error.
type message struct {
	jetstream.Msg
	verdict atomic.Pointer[error]
}

func (m *message) Ack() error                      { return nil }
func (m *message) DoubleAck(context.Context) error { return nil }

func (m *message) Nak() error { return m.decide(errNak) }

func (m *message) NakWithDelay(d time.Duration) error {
	return m.decide(middleware.Later(errNak, d))
}

func (m *message) Term() error { return m.TermWithReason("no reason given") }

func (m *message) TermWithReason(reason string) error {
	return m.decide(middleware.Permanent(errors.New("the handler called Term: " + reason)))
}

var errNak = errors.New("the handler called Nak")

func (m *message) decide(err error) error {
	m.verdict.Store(&err)
	return nil
}

// heeding makes handle's Nak or Term its result.
func heeding(handle func(context.Context, jetstream.Msg) error) func(context.Context, jetstream.Msg) error {
	if handle == nil {
		return nil
	}
	return func(ctx context.Context, m jetstream.Msg) error {
		err := handle(ctx, m)
		if verdict := m.(*message).verdict.Swap(nil); err == nil && verdict != nil {
			return *verdict
		}
		return err
	}
}
