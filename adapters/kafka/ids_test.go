package kafka_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/adapters/kafka"
)

// Ids are stored format: a change here runs old messages again.
func TestIDsArePinned(t *testing.T) {
	m := &sarama.ConsumerMessage{
		Topic: "orders", Partition: 3, Offset: 42, Timestamp: time.UnixMilli(1700000000123),
		Key: []byte("k"), Value: []byte(`{"a":{"id":"\u00e9"},"n":9007199254740993}`),
		Headers: []*sarama.RecordHeader{nil, {Key: []byte("id"), Value: []byte("\xff1")}, {Key: []byte("id"), Value: []byte("\xff1")}},
	}
	for want, source := range map[string]kafka.IDFunc{
		"orders/3/42/1700000000123": kafka.DefaultID(),
		"\xff1":                     kafka.Header("id"),
		"\u00e9":                    kafka.JSONField("a.id"),
		"9007199254740993":          kafka.FirstOf(kafka.Header("ID"), kafka.JSONField("n")),
		"8a2a3fbb4c86e714cc3c5340c25180bf7f9bb93a2e061bc02f01ce978e0d1869": kafka.ContentHash(),
		"orders/\xff1":                    kafka.Join(kafka.Topic(), kafka.HeaderAnyCase("ID")),
		"orders%2F3%2F42%2F1700000000123": kafka.Join(kafka.DefaultID()),
	} {
		id, err := source(m)
		assert.NoError(t, err)
		assert.Equal(t, want, id)
	}
}

func record(value string, headers ...string) *sarama.ConsumerMessage {
	m := &sarama.ConsumerMessage{Topic: "orders", Partition: 1, Offset: 900, Timestamp: time.UnixMilli(1800000000000), Value: []byte(value)}
	for pair := range slices.Chunk(headers, 2) {
		m.Headers = append(m.Headers, &sarama.RecordHeader{Key: []byte(pair[0]), Value: []byte(pair[1])})
	}
	return m
}

func TestCloudEventIsPinnedInBothModes(t *testing.T) {
	const structured = `{"specversion":"1.0","source":"/shop/eu","id":"100%","data":{"id":"other"}}`
	for _, m := range []*sarama.ConsumerMessage{
		record(`{"id":"other"}`, "ce_specversion", "1.0", "ce_source", "/shop/eu", "ce_id", "100%"),
		record("", "CE_Source", "/shop/eu", "CE_Id", "100%"),
		record(structured, "content-type", "application/cloudevents+json; charset=UTF-8", "ce_id", "other"),
		record(structured),
	} {
		id, err := kafka.CloudEvent()(m)
		assert.NoError(t, err)
		assert.Equal(t, "%2Fshop%2Feu/100%25", id)
	}
	for cause, m := range map[string]*sarama.ConsumerMessage{
		`no header "ce_source"`:  record(structured, "ce_id", "1"),
		`no field "specversion"`: record(`{"source":"a","id":"1"}`),
		`no field "id"`:          record(`{"specversion":"1.0","source":"a"}`),
	} {
		_, err := kafka.CloudEvent()(m)
		assert.ErrorContains(t, err, cause)
	}
}

func TestDefaultIDOfADeadLetterThatIsSentBack(t *testing.T) {
	const first, fresh = "orders/3/42/1700000000123", "orders/1/900/1800000000000"
	for _, c := range []struct {
		headers []string
		want    string
	}{
		{[]string{"Onceward-Origin", first}, first},
		{[]string{"Onceward-Position", "orders/3/42", "Onceward-Id", first}, first}, // Format version 1.
		{[]string{"Onceward-Position", "orders/3/42", "Onceward-Id", "invalid/" + first}, first},
		{[]string{"Onceward-Position", "orders/3/42", "Onceward-Id", "orders/3/420/1"}, fresh},
		{[]string{"Onceward-Origin", "refunds/3/42/1700000000123"}, fresh}, // So it is on a dead-letter topic.
		{[]string{"Onceward-Origin", "orders/-3/42/1"}, fresh},
	} {
		id, err := kafka.DefaultID()(record("", c.headers...))
		assert.NoError(t, err)
		assert.Equal(t, c.want, id, c.headers)
	}
}

func FuzzIDs(f *testing.F) {
	for _, seed := range []string{"", "{", "null", `{"id":null}`, `{"id":""}`, `{"id":[1]}`, `{"id":"\ud800"}`, `{"id":"a"} x`, `{"id":"a"}`, `{"id":1e3}`} {
		f.Add([]byte(seed), []byte(nil))
	}
	f.Fuzz(func(t *testing.T, value, key []byte) {
		m := &sarama.ConsumerMessage{Key: key, Value: value, Headers: []*sarama.RecordHeader{nil, {Key: key, Value: value}, {}, {Key: []byte("Onceward-Origin"), Value: key}}}
		for _, source := range []kafka.IDFunc{kafka.DefaultID(), kafka.Header("id"), kafka.ContentHash(), kafka.JSONField("id"), kafka.JSONField(string(key)), kafka.CloudEvent()} {
			id, err := source(m)
			require.Equal(t, err == nil, id != "", "either an id or an error")
		}
		if id, err := kafka.JSONField("id")(m); err == nil {
			require.True(t, json.Valid(value) || value[0] == 0 && json.Valid(value[5:]), "%q was read from a broken payload", id)
		}
	})
}
