package nats

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/internal/deadletter"
)

// DeadLetterFunc takes a message that cannot be handled, within 30 s. Nil says
// that the message is safe there, and acknowledges it. After an error or a crash
// it is called again for the same message. Calls can be concurrent.
type DeadLetterFunc func(context.Context, jetstream.Msg, adapters.Failure) error

// Drop is the DeadLetterFunc that throws the message away.
func Drop(context.Context, jetstream.Msg, adapters.Failure) error { return nil }

// DeadLetterSubject publishes messages, with their payload and headers, to a
// subject that a stream stores. Headers named Onceward-* give the cause. A header
// Nats-X becomes Onceward-Nats-X, so that the server does not act on it. A message
// that is too large for all that is stored in parts, which Redrive puts together.
//
// If js is a jetstream.JetStream, a stream that would discard the letter for lack
// of a consumer is refused.
func DeadLetterSubject(js jetstream.Publisher, subject string) DeadLetterFunc {
	p := &publisher{js: js}
	return func(ctx context.Context, m jetstream.Msg, f adapters.Failure) error {
		if js == nil || subject == m.Subject() {
			return errors.New("nats: DeadLetterSubject needs a JetStream, and a subject other than the message's own")
		}
		var origin string
		if _, err := m.Metadata(); err == nil {
			origin = place(original(m))
		}
		failure := append(deadletter.FailureHeaders(f, origin), deadletter.Header{Name: deadletter.SubjectHeader, Value: []byte(m.Subject())})
		err := deadletter.Send(neutral(m.Data(), letterHeaders(m.Headers())), failure, func(part deadletter.Message) (string, error) {
			return p.publish(ctx, subject, part)
		})
		if err != nil {
			return fmt.Errorf("nats: subject %q, which a stream must store: %w", subject, err)
		}
		return nil
	}
}

// letterHeaders renames the headers that cannot be published as they are. They
// replace any that an earlier letter has left under the same names.
func letterHeaders(headers nats.Header) nats.Header {
	renamed := nats.Header{}
	for name, values := range headers {
		if other := letterName(name); other != name || renamed[name] == nil {
			renamed[other] = values
		}
	}
	return renamed
}
