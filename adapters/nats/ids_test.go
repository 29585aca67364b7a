package nats_test

import (
	"slices"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/adapters/nats"
)

// message is sequence 900 of the stream S, on the subject "orders/eu".
type message struct {
	jetstream.Msg
	data    string
	headers natsgo.Header
}

func newMessage(data string, headers ...string) message {
	m := message{data: data, headers: natsgo.Header{}}
	for pair := range slices.Chunk(headers, 2) {
		m.headers.Add(pair[0], pair[1])
	}
	return m
}

func (m message) Data() []byte           { return []byte(m.data) }
func (m message) Headers() natsgo.Header { return m.headers }
func (message) Subject() string          { return "orders/eu" }

func (message) Metadata() (*jetstream.MsgMetadata, error) {
	return &jetstream.MsgMetadata{Stream: "S", Sequence: jetstream.SequencePair{Stream: 900}, Timestamp: time.Unix(0, 5)}, nil
}

// Ids are stored format: a change here runs old messages again.
func TestIDsArePinned(t *testing.T) {
	back := func(headers ...string) message {
		return newMessage("", append(headers, "Onceward-Subject", "orders/eu")...)
	}
	for i, c := range []struct {
		source nats.IDFunc
		m      message
		want   string
	}{
		{nats.DefaultID(), newMessage(""), "S/seq/900/5"},
		{nats.DefaultID(), newMessage("", "Nats-Msg-Id", "1"), "S/id/1"},
		{nats.DefaultID(), newMessage("", "Nats-Msg-Id", "1", "Nats-Stream-Source", "EU 7 > > orders/eu"), "S/source/EU/orders%2Feu/1"},
		{nats.DefaultID(), newMessage("", "Nats-Stream-Source", "EU 7 > > orders/eu"), "S/seq/900/5"},

		{nats.DefaultID(), back("Onceward-Origin", "S/seq/42/3"), "S/seq/42/3"},
		{nats.DefaultID(), back("Onceward-Origin", "S/seq/42/3", "Onceward-Nats-Msg-Id", "1"), "S/id/1"},
		{nats.DefaultID(), back("Onceward-Position", "S/42", "Onceward-Id", "S/seq/42/3"), "S/seq/42/3"}, // Format version 1.
		{nats.DefaultID(), back("Onceward-Origin", "ALL/seq/42/3", "Onceward-Nats-Msg-Id", "1", "Onceward-Nats-Stream-Source", "S 7"), "S/id/1"},
		{nats.DefaultID(), newMessage("", "Onceward-Subject", "refunds", "Onceward-Origin", "S/seq/42/3", "Onceward-Nats-Msg-Id", "1"), "S/seq/900/5"},

		{nats.Join(nats.Subject(), nats.HeaderAnyCase("event-id")), newMessage("", "Event-ID", "1", "event-id", "1"), "orders%2Feu/1"},
		{nats.HeaderAnyCase("event-id"), newMessage("", "Event-ID", "1", "event-id", "2"), ""},
		{nats.JSONField("id"), newMessage("\x00\x00\x00\x00\x0c" + `{"id":"1"}`), "1"},
		{nats.CloudEvent(), newMessage("", "ce-source", "/shop/%C3%A9u", "Ce-Id", "1"), "%2Fshop%2Féu/1"},
		{nats.CloudEvent(), newMessage(`{"specversion":"1.0","source":"/shop/éu","id":"1"}`), "%2Fshop%2Féu/1"},
	} {
		id, err := c.source(c.m)
		assert.Equal(t, c.want, id, "case %d", i)
		assert.Equal(t, c.want == "", err != nil, "case %d: %v", i, err)
	}
	assert.Equal(t, `{"a":1,"b":2}`, string(nats.CanonicalJSON(newMessage(`{"b": 2, "a": 1}`))))
}
