package kafka

import (
	"strconv"
	"strings"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters/internal/ids"
)

// IDFunc returns a record's id, of 1 to 1,024 bytes. It must give every copy the
// same one. An error or a panic makes the record a permanent failure.
type IDFunc func(*sarama.ConsumerMessage) (string, error)

// DefaultID is "topic/partition/offset/timestamp in ms". The timestamp keeps a
// recreated topic from passing for the old one. A dead letter that is sent back to
// its topic has the id that it had the first time. A record from an outbox has the
// id "topic/outbox/its id there", however often it was sent.
func DefaultID() IDFunc {
	return func(m *sarama.ConsumerMessage) (string, error) {
		if id := lookup(m)(outboxIDHeader); id != "" && !isLetter(m) {
			return m.Topic + "/outbox/" + id, nil
		}
		return place(original(m)), nil
	}
}

// Header reads the id from a header, whose name is case-sensitive.
func Header(name string) IDFunc {
	return func(m *sarama.ConsumerMessage) (string, error) {
		return ids.Header(name, headerValues(m, func(key string) bool { return key == name }))
	}
}

// HeaderAnyCase is Header for producers that differ in the letter case of its name.
func HeaderAnyCase(name string) IDFunc {
	return func(m *sarama.ConsumerMessage) (string, error) { return ids.Header(name, anyCase(m, name)) }
}

// CloudEvent makes the id of a CloudEvent's source and id. Binary mode, with its
// ce_ headers, and structured JSON give the same.
func CloudEvent() IDFunc {
	return func(m *sarama.ConsumerMessage) (string, error) {
		return ids.CloudEvent(func(name string) []string { return anyCase(m, name) }, "ce_", m.Value)
	}
}

// Topic is the record's topic, as a part for Join. Alone it would make all of a
// topic's records copies of the first.
func Topic() IDFunc {
	return func(m *sarama.ConsumerMessage) (string, error) { return m.Topic, nil }
}

// Join makes one id of several parts, each of which is required. Use it where an id
// is unique only within a topic or a tenant: Join(Topic(), Header("id")).
func Join(parts ...IDFunc) IDFunc { return ids.Join(parts) }

// JSONField reads the id from a string or a number in a JSON value, which may
// have a schema registry's prefix. The path is in gjson's syntax, such as "event.id".
func JSONField(path string) IDFunc {
	return func(m *sarama.ConsumerMessage) (string, error) { return ids.JSONField(m.Value, path) }
}

// ContentHash makes the id a hash of the key and the value. Two real events with
// the same bytes then count as one. A tombstone has no such id.
func ContentHash() IDFunc {
	return func(m *sarama.ConsumerMessage) (string, error) { return ids.ContentHash(m.Key, m.Value) }
}

// FirstOf takes the id from the first source that has one.
func FirstOf(sources ...IDFunc) IDFunc {
	return ids.FirstOf(sources)
}

func anyCase(m *sarama.ConsumerMessage, name string) []string {
	return headerValues(m, func(key string) bool { return strings.EqualFold(key, name) })
}

func headerValues(m *sarama.ConsumerMessage, match func(key string) bool) (values []string) {
	for _, h := range m.Headers {
		if h != nil && match(string(h.Key)) {
			values = append(values, string(h.Value))
		}
	}
	return values
}

func position(m *sarama.ConsumerMessage) string {
	return m.Topic + "/" + strconv.Itoa(int(m.Partition)) + "/" + strconv.FormatInt(m.Offset, 10)
}

// place is position with the timestamp, so that it names one record for good.
func place(m *sarama.ConsumerMessage) string {
	return position(m) + "/" + strconv.FormatInt(max(0, m.Timestamp.UnixMilli()), 10)
}
