package nats

import (
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/adapters/internal/ids"
)

// IDFunc returns a message's id, of 1 to 1,024 bytes. It must give every copy
// the same one. An error or a panic makes the message a permanent failure.
type IDFunc func(jetstream.Msg) (string, error)

// DefaultID is "stream/id/Nats-Msg-Id". Without that header it is
// "stream/seq/sequence/timestamp in ns", which stops redeliveries only.
func DefaultID() IDFunc {
	return func(m jetstream.Msg) (string, error) {
		meta, err := m.Metadata()
		if err != nil {
			return "", fmt.Errorf("it is no JetStream message: %w", err)
		}
		if id := m.Headers().Get(jetstream.MsgIDHeader); id != "" {
			return meta.Stream + "/id/" + id, nil
		}
		return place(m), nil
	}
}

// Header reads the id from a header, whose name is case-sensitive.
func Header(name string) IDFunc {
	return func(m jetstream.Msg) (string, error) { return ids.Header(name, m.Headers().Values(name)) }
}

// JSONField reads the id from a string or a number in a JSON payload. The path
// is in gjson's syntax, such as "event.id".
func JSONField(path string) IDFunc {
	return func(m jetstream.Msg) (string, error) { return ids.JSONField(m.Data(), path) }
}

// ContentHash makes the id a hash of the subject and the payload. Two real
// events with the same bytes then count as one. An empty message has no such id.
func ContentHash() IDFunc {
	return func(m jetstream.Msg) (string, error) { return ids.ContentHash([]byte(m.Subject()), m.Data()) }
}

// FirstOf takes the id from the first source that has one.
func FirstOf(sources ...IDFunc) IDFunc {
	return ids.FirstOf(sources)
}

// position and place are given only messages that have metadata.
func position(m jetstream.Msg) string {
	meta, _ := m.Metadata()
	return meta.Stream + "/" + strconv.FormatUint(meta.Sequence.Stream, 10)
}

func place(m jetstream.Msg) string {
	meta, _ := m.Metadata()
	return meta.Stream + "/seq/" + strconv.FormatUint(meta.Sequence.Stream, 10) + "/" + strconv.FormatInt(meta.Timestamp.UnixNano(), 10)
}
