package nats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
// Nats-X becomes Onceward-Nats-X, so that the server does not act on it.
func DeadLetterSubject(js jetstream.Publisher, subject string) DeadLetterFunc {
	return func(ctx context.Context, m jetstream.Msg, f adapters.Failure) error {
		if js == nil || subject == m.Subject() {
			return errors.New("nats: DeadLetterSubject needs a JetStream, and a subject other than the message's own")
		}
		letter := &nats.Msg{Subject: subject, Data: m.Data(), Header: nats.Header{}}
		for name, values := range m.Headers() {
			if strings.HasPrefix(strings.ToLower(name), "nats-") {
				letter.Header["Onceward-"+name] = slices.Clone(values)
			} else if letter.Header[name] == nil {
				letter.Header[name] = slices.Clone(values)
			}
		}
		letter.Header.Set("Onceward-Subject", m.Subject())
		for _, h := range deadletter.FailureHeaders(f) {
			letter.Header.Set(h[0], h[1])
		}
		if _, err := js.PublishMsg(ctx, letter); err != nil {
			return fmt.Errorf("nats: subject %q, which a stream must store: %w", subject, err)
		}
		return nil
	}
}
