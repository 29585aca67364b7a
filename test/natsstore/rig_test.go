package natsstore_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/natsstore"
	"github.com/onceward/onceward/internal/identity"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/test/testserver"
)

const (
	stream = "KV_onceward"
	scope  = "test"

	// roomForResults lets the server keep a result of 1 MiB, as storetest asks.
	roomForResults = "max_payload: 2MB"
)

// single starts one server with JetStream, and connects to it.
func single(t *testing.T, settings ...string) jetstream.JetStream {
	t.Helper()
	return connect(t, testserver.NATSWith(t, append(settings, "jetstream: enabled")...).Addr)
}

func connect(t *testing.T, addrs ...string) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(strings.Join(addrs, ","),
		nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond), nats.Timeout(testkit.Patience))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(testkit.Patience))
	require.NoError(t, err)
	return js
}

func open(t *testing.T, js jetstream.JetStream, cfg natsstore.Config) *natsstore.Store {
	t.Helper()
	store, err := natsstore.New(t.Context(), js, cfg)
	require.NoError(t, err)
	return store
}

// createBucket makes a bucket by hand. New accepts it unless change spoils it.
func createBucket(t *testing.T, js jetstream.JetStream, name string, change func(*jetstream.StreamConfig)) {
	t.Helper()
	cfg := jetstream.StreamConfig{
		Name: "KV_" + name, Subjects: []string{"$KV." + name + ".>"}, MaxMsgsPerSubject: 1,
		Discard: jetstream.DiscardNew, AllowMsgTTL: true, AllowDirect: true, AllowRollup: true,
	}
	change(&cfg)
	_, err := js.CreateStream(t.Context(), cfg)
	require.NoError(t, err)
}

func streamOf(t *testing.T, js jetstream.JetStream) jetstream.Stream {
	t.Helper()
	s, err := js.Stream(t.Context(), stream)
	require.NoError(t, err)
	return s
}

// keyOf and subjectOf say where an id of the scope is in the default bucket.
func keyOf(id string) string     { return scope + "." + base64.RawURLEncoding.EncodeToString([]byte(id)) }
func subjectOf(id string) string { return "$KV.onceward." + keyOf(id) }

// newClaim has a new owner, and a lease that outlasts the test.
func newClaim(id string) dedup.Claim {
	return dedup.Claim{Key: dedup.Key{Scope: scope, ID: id}, Owner: identity.Owner(), Lease: 10 * time.Minute, Retention: time.Hour}
}

func claim(t *testing.T, store dedup.Store, c dedup.Claim, want dedup.Verdict) dedup.Answer {
	t.Helper()
	answer, err := store.Claim(t.Context(), c)
	require.NoError(t, err)
	require.Equal(t, want, answer.Verdict, "the verdict on %q", c.ID)
	return answer
}

func markDone(t *testing.T, store dedup.Store, id string) {
	t.Helper()
	require.NoError(t, store.Complete(t.Context(), dedup.Completion{Claim: newClaim(id)}))
}

func load(t *testing.T, store dedup.Marks, id string) dedup.Record {
	t.Helper()
	r, err := store.Load(t.Context(), dedup.Key{Scope: scope, ID: id})
	require.NoError(t, err)
	return r
}

func succeed(context.Context) error { return nil }

// object is a JSON object in a reply of the server.
type object = map[string]any

// relayed returns a client whose requests reach the real server through an API prefix,
// and whose replies pass through edit.
func relayed(t *testing.T, js jetstream.JetStream, edit func(reply object)) jetstream.JetStream {
	t.Helper()
	conn := js.Conn()
	_, err := conn.Subscribe("relay.>", func(m *nats.Msg) {
		subject := strings.TrimPrefix(m.Subject, "relay.")
		if !strings.HasPrefix(subject, "$KV.") {
			subject = jetstream.DefaultAPIPrefix + subject
		}
		answer, err := conn.RequestMsg(&nats.Msg{Subject: subject, Header: m.Header, Data: m.Data}, testkit.Patience)
		var reply object
		if assert.NoError(t, err) && assert.NoError(t, json.Unmarshal(answer.Data, &reply)) {
			edit(reply)
			data, _ := json.Marshal(reply)
			assert.NoError(t, m.Respond(data))
		}
	})
	require.NoError(t, err)
	through, err := jetstream.NewWithAPIPrefix(conn, "relay", jetstream.WithDefaultTimeout(testkit.Patience))
	require.NoError(t, err)
	return through
}
