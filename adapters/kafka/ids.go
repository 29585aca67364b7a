package kafka

import (
	"strconv"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters/internal/ids"
)

// IDFunc returns a record's id, of 1 to 1,024 bytes. It must give every copy the
// same one. An error or a panic makes the record a permanent failure.
type IDFunc func(*sarama.ConsumerMessage) (string, error)

// DefaultID is "topic/partition/offset/timestamp in ms". The timestamp keeps a
// recreated topic from passing for the old one.
func DefaultID() IDFunc {
	return func(m *sarama.ConsumerMessage) (string, error) { return place(m), nil }
}

// Header reads the id from a header, whose name is case-sensitive.
func Header(name string) IDFunc {
	return func(m *sarama.ConsumerMessage) (string, error) {
		var values []string
		for _, h := range m.Headers {
			if h != nil && string(h.Key) == name {
				values = append(values, string(h.Value))
			}
		}
		return ids.Header(name, values)
	}
}

// JSONField reads the id from a string or a number in a JSON value. The path is
// in gjson's syntax, such as "event.id".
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

func position(m *sarama.ConsumerMessage) string {
	return m.Topic + "/" + strconv.Itoa(int(m.Partition)) + "/" + strconv.FormatInt(m.Offset, 10)
}

func place(m *sarama.ConsumerMessage) string {
	return position(m) + "/" + strconv.FormatInt(max(0, m.Timestamp.UnixMilli()), 10)
}
