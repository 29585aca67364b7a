package kafkago

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"

	"github.com/onceward/onceward/adapters/internal/group"
	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
)

// kafka-go's Reader hands out the records of aborted transactions, and transactions' markers.
// It also ignores the broker's timestamp, which is part of the default id. So this package
// reads the fetches itself, and leaves to kafka-go the connections and the compression codecs.

const (
	// fetchBytes is what one fetch asks for. Kafka sends a batch that is larger all the same.
	fetchBytes = 1 << 20
	fetchWait  = 500 * time.Millisecond
)

var fetchPause = backoff.Policy{Min: 100 * time.Millisecond, Max: 2 * time.Second}

// fetcher reads one partition. It holds one fetch at a time.
type fetcher struct {
	cluster   *cluster
	consumer  *group.Consumer
	partition group.Partition
}

// feed is a group.Feed.
func (f *fetcher) feed(ctx context.Context, offset int64, out chan<- kafka.Message) error {
	for failures := 0; ctx.Err() == nil; {
		messages, err := f.fetch(ctx, offset)
		if errors.Is(err, kafka.OffsetOutOfRange) {
			return err // The next session checks the commit.
		} else if err != nil {
			f.consumer.ReportIfLive(ctx, fmt.Errorf("fetching %s: %w", f.partition, err))
			ctxutil.Sleep(ctx, fetchPause.Delay(failures))
			failures++
		} else if failures = 0; len(messages) > 0 {
			offset = messages[len(messages)-1].Offset + 1
			group.Send(ctx, out, messages)
		}
	}
	return nil
}

func (f *fetcher) fetch(ctx context.Context, offset int64) ([]kafka.Message, error) {
	p := f.partition
	if offset == group.Oldest {
		oldest, err := f.cluster.Offsets(ctx, []group.Partition{p}, group.Oldest, false)
		if err != nil {
			return nil, err
		}
		offset = oldest[p]
	}
	reply, err := ask[*fetchReply](ctx, f.cluster, &fetchRequest{clientID: f.cluster.transport.ClientID, Request: fetch.Request{
		ReplicaID: -1, SessionEpoch: -1, IsolationLevel: int8(kafka.ReadCommitted),
		MaxWaitTime: int32(fetchWait.Milliseconds()), MinBytes: 1, MaxBytes: fetchBytes,
		Topics: []fetch.RequestTopic{{Topic: p.Topic, Partitions: []fetch.RequestPartition{{
			Partition: p.Index, FetchOffset: offset, PartitionMaxBytes: fetchBytes, CurrentLeaderEpoch: -1, LogStartOffset: -1,
		}}}},
	}})
	switch {
	case err != nil:
		return nil, err
	case reply.ErrorCode != 0:
		return nil, errorFor(reply.ErrorCode)
	case len(reply.Topics) == 0: // A broker that throttles answers so.
		ctxutil.Sleep(ctx, min(fetchWait, time.Duration(reply.ThrottleTimeMs)*time.Millisecond))
		return nil, nil
	case len(reply.Topics[0].Partitions) != 1:
		return nil, errors.New("the reply is not about this partition")
	}
	fetched := &reply.Topics[0].Partitions[0]
	if fetched.ErrorCode != 0 {
		return nil, errorFor(fetched.ErrorCode)
	}
	return fetched.messages(p, offset)
}

// fetchRequest is a protocol.RawExchanger, so that its reply keeps the batches' headers.
type fetchRequest struct {
	fetch.Request
	clientID string
	version  int16
}

func (r *fetchRequest) Required(versions map[protocol.ApiKey]int16) bool {
	r.version = versions[protocol.Fetch]
	return true
}

func (r *fetchRequest) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	if err := protocol.WriteRequest(conn, r.version, 0, r.clientID, &r.Request); err != nil {
		return nil, err
	}
	body, err := readReply(conn)
	if err != nil {
		return nil, err
	}
	reply := new(fetchReply)
	return reply, protocol.Unmarshal(body, r.version, reply)
}

// fetchReply is a fetch.Response whose records are still bytes.
type fetchReply struct {
	ThrottleTimeMs int32 `kafka:"min=v1,max=v11"`
	ErrorCode      int16 `kafka:"min=v7,max=v11"`
	SessionID      int32 `kafka:"min=v7,max=v11"`
	Topics         []struct {
		Topic      string             `kafka:"min=v0,max=v11"`
		Partitions []fetchedPartition `kafka:"min=v0,max=v11"`
	} `kafka:"min=v0,max=v11"`
}

func (*fetchReply) ApiKey() protocol.ApiKey { return protocol.Fetch } //nolint:revive // protocol.Message has this name.

type fetchedPartition struct {
	Partition            int32                       `kafka:"min=v0,max=v11"`
	ErrorCode            int16                       `kafka:"min=v0,max=v11"`
	HighWatermark        int64                       `kafka:"min=v0,max=v11"`
	LastStableOffset     int64                       `kafka:"min=v4,max=v11"`
	LogStartOffset       int64                       `kafka:"min=v5,max=v11"`
	Aborted              []fetch.ResponseTransaction `kafka:"min=v4,max=v11,nullable"`
	PreferredReadReplica int32                       `kafka:"min=v11,max=v11"`
	Batches              []byte                      `kafka:"min=v0,max=v11,nullable"`

	unpacker unpacker
}
