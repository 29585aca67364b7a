package kafka_test

import (
	"encoding/json"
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
	} {
		id, err := source(m)
		assert.NoError(t, err)
		assert.Equal(t, want, id)
	}
}

func FuzzIDs(f *testing.F) {
	for _, seed := range []string{"", "{", "null", `{"id":null}`, `{"id":""}`, `{"id":[1]}`, `{"id":"\ud800"}`, `{"id":"a"} x`, `{"id":"a"}`, `{"id":1e3}`} {
		f.Add([]byte(seed), []byte(nil))
	}
	f.Fuzz(func(t *testing.T, value, key []byte) {
		m := &sarama.ConsumerMessage{Key: key, Value: value, Headers: []*sarama.RecordHeader{nil, {Key: key, Value: value}, {}}}
		for _, source := range []kafka.IDFunc{kafka.DefaultID(), kafka.Header("id"), kafka.ContentHash(), kafka.JSONField("id")} {
			id, err := source(m)
			require.Equal(t, err == nil, id != "", "either an id or an error")
		}
		if id, err := kafka.JSONField("id")(m); err == nil {
			require.True(t, json.Valid(value), "%q was read from a broken payload", id)
		}
	})
}
