package natsstore

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup"
)

func FuzzKey(f *testing.F) {
	f.Add("a.b", "orders.* >\x00")
	f.Add("a/b", "id")
	f.Add(strings.Repeat(".", 128), strings.Repeat("\xff", 1024))
	f.Fuzz(func(t *testing.T, scope, id string) {
		key, err := encodeKey(dedup.Key{Scope: scope, ID: id})
		if err != nil {
			return
		}
		require.Regexp(t, `^[-/\w]+\.[-\w]+$`, key, "two tokens of a subject, with no wildcard")
		require.LessOrEqual(t, len(key), 1495)
		token, _, _ := strings.Cut(key, ".")
		require.Equal(t, scope, scopeOfToken(token))
		decoded, err := decodeID(subjectPrefix("bucket") + key)
		require.NoError(t, err)
		require.Equal(t, id, decoded)
	})
}

func FuzzTTLHeader(f *testing.F) {
	for _, ttl := range []string{"60", "never", "", "-1", "9223372036"} {
		f.Add(ttl, int64(time.Second), uint32(30_000))
	}
	f.Add("1", int64(1<<63-1), uint32(0))
	f.Fuzz(func(t *testing.T, ttl string, age int64, leaseMillis uint32) {
		written, lease := time.Unix(1767225600, 0), time.Duration(leaseMillis)*time.Millisecond
		e := entry{written: written, header: nats.Header{jetstream.MsgTTLHeader: {ttl}}}
		read := func(age int64) dedup.Record {
			return e.countDown(dedup.Record{State: dedup.Running, Lease: lease}, clock{now: written.Add(time.Duration(age))})
		}
		fresh, later := read(0), read(age)
		require.Equal(t, lease, fresh.Lease)
		require.True(t, later.Lease >= 0 && later.Lease <= lease)
		require.LessOrEqual(t, later.Retention, fresh.Retention)
		require.Equal(t, fresh.Retention < 0, later.Retention < 0, "whether it expires does not depend on its age")
	})
}
