package natsstore

import (
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/dedup"
)

// operationHeader is how key-value clients mark a key as deleted or purged.
const operationHeader = "KV-Operation"

// maxClockSkew is how far a new leader's clock may be ahead of its predecessor's
// without a lease ending early.
const maxClockSkew = time.Minute

// entry is the latest message of a key. The zero value says that there is none.
type entry struct {
	revision uint64
	written  time.Time // by the clock of the server that led the bucket then
	header   nats.Header
	value    []byte
}

// clock is a reading of the leader's clock.
type clock struct {
	now         time.Time
	leaderSince time.Time // zero for a bucket with one replica
}

// absent reports whether there is no entry, or only a marker that the key is gone.
func (e entry) absent() bool {
	operation := e.header.Get(operationHeader)
	return e.revision == 0 || operation == "DEL" || operation == "PURGE" || e.header.Get(jetstream.MarkerReasonHeader) != ""
}

// record returns the record as it was written, without its Retention.
func (e entry) record() (dedup.Record, error) {
	if e.absent() {
		return dedup.Record{}, nil
	}
	r, err := decode(e.value)
	if err == nil {
		r.Version = strconv.FormatUint(e.revision, 10)
	}
	return r, err
}

// countDown takes the entry's record, and sets what is left of its Lease and Retention.
func (e entry) countDown(r dedup.Record, c clock) dedup.Record {
	age := max(0, c.now.Sub(e.written))
	leaseAge := age
	if r.State == dedup.Running {
		// A claim from before the election has the time of another server's clock, and its
		// holder had no leader to renew it with. So its lease counts from the election, or
		// from maxClockSkew after the write if that is earlier.
		leaseAge -= min(max(0, c.leaderSince.Sub(e.written)), maxClockSkew, age)
	}
	r.Lease = max(0, r.Lease-leaseAge)

	r.Retention = -1 // unless it has a TTL
	if ttl, err := time.ParseDuration(e.header.Get(jetstream.MsgTTLHeader) + "s"); err == nil && ttl > 0 {
		r.Retention = max(0, ttl-age-r.Lease)
	}
	return r
}
