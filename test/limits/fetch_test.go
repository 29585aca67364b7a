//go:build linux

package limits_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/kafkago"
	"github.com/onceward/onceward/test/testserver"
)

// largeCaps are for a child with one large limit. The race detector triples what it allocates,
// and does not give that back.
var largeCaps = caps{memory: 3 << 30, cpuSeconds: usualCaps.cpuSeconds}

func TestKafkaGoFetch(t *testing.T) {
	const perRecord = 200 // what a record counts for beyond its bytes
	check(t, largeCaps, []limit{
		{"unpacked batch", 128 << 20, 4 << 30, "offset 0.*over 134217728 bytes", func(t *testing.T, n int) error {
			addr := testserver.Kfake(t)
			testserver.KafkaTopic(t, addr, "orders", 1)
			produce(t, addr, zeroRecord(t, n-perRecord))

			ctx, finish := context.WithCancelCause(t.Context())
			handled := false
			h, err := kafkago.NewHandler(newGuard(t), func(context.Context, kafka.Message) error {
				handled = true
				finish(nil)
				return nil
			}, kafkago.Config{Observer: func(e adapters.Event) {
				if e.Kind == adapters.EventBrokerError && strings.Contains(e.Err.Error(), "the batch") {
					finish(e.Err)
				}
			}})
			require.NoError(t, err)
			require.NoError(t, h.Run(ctx, kafka.ConsumerGroupConfig{ID: "group", Brokers: []string{addr}, Topics: []string{"orders"}}))
			if handled {
				return nil
			}
			return context.Cause(ctx)
		}},
	})
}

func TestKafkaGoReply(t *testing.T) {
	check(t, largeCaps, []limit{
		{"reply", 256 << 20, math.MaxInt32, "reply has .* the limit is 268435456", func(t *testing.T, n int) error {
			addr := testserver.Kfake(t)
			testserver.KafkaTopic(t, addr, "orders", 1)
			dialer := &kafka.Dialer{DialFunc: func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, addr)
				if err != nil {
					return nil, err
				}
				return &cutFetch{Conn: conn, size: n}, nil
			}}

			ctx, finish := context.WithCancelCause(t.Context())
			h, err := kafkago.NewHandler(newGuard(t), func(context.Context, kafka.Message) error { return nil }, kafkago.Config{Observer: func(e adapters.Event) {
				if e.Kind == adapters.EventBrokerError && strings.Contains(e.Err.Error(), "fetching") {
					finish(e.Err)
				}
			}})
			require.NoError(t, err)
			require.NoError(t, h.Run(ctx, kafka.ConsumerGroupConfig{ID: "group", Brokers: []string{addr}, Topics: []string{"orders"}, Dialer: dialer}))
			if err := context.Cause(ctx); !errors.Is(err, errCut) {
				return err
			}
			return nil // It has accepted the size, and has gone on reading.
		}},
	})
}

var errCut = errors.New("the reply is cut")

// cutFetch answers a fetch with the head of a reply of that size, and then with errCut.
type cutFetch struct {
	net.Conn
	size  int
	reply io.Reader
}

func (c *cutFetch) Write(request []byte) (int, error) {
	if len(request) < 6 || binary.BigEndian.Uint16(request[4:]) != uint16(kmsg.Fetch) {
		return c.Conn.Write(request)
	}
	head := binary.BigEndian.AppendUint64(nil, uint64(c.size)<<32) // and a correlation id of 0
	c.reply = io.MultiReader(bytes.NewReader(head), iotest.ErrReader(errCut))
	return len(request), nil
}

func (c *cutFetch) Read(p []byte) (int, error) {
	if c.reply != nil {
		return c.reply.Read(p)
	}
	return c.Conn.Read(p)
}

// zeroRecord returns, compressed with zstd, a record of size bytes whose value is all zeros.
// It repeats one frame, so that it never holds the value itself.
func zeroRecord(t *testing.T, size int) []byte {
	frame := func(data []byte) []byte {
		var packed bytes.Buffer
		w := kafka.Zstd.Codec().NewWriter(&packed)
		require.NoError(t, errorOf(w.Write(data)))
		require.NoError(t, w.Close())
		return packed.Bytes()
	}
	lengthSize := len(binary.AppendVarint(nil, int64(size-16)))
	head := append(binary.AppendVarint(nil, int64(size-lengthSize)), 0, 0, 0, 1) // no attributes, deltas or key
	zeros := size - len(head) - lengthSize                                       // the value, and the number of headers
	head = binary.AppendVarint(head, int64(zeros-1))
	const chunk = 1 << 20
	return slices.Concat(frame(head), bytes.Repeat(frame(make([]byte, chunk)), zeros/chunk), frame(make([]byte, zeros%chunk)))
}

// produce stores a batch of one record that is already compressed.
func produce(t *testing.T, addr string, record []byte) {
	batch := (&kmsg.RecordBatch{
		Length: int32(49 + len(record)), PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(kafka.Zstd),
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record,
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))

	versions := kversion.V3_0_0() // Later requests name a topic by its id.
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.MaxVersions(versions))
	require.NoError(t, err)
	defer client.Close()
	request := kmsg.NewPtrProduceRequest()
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}
	reply, err := request.RequestWith(t.Context(), client.SeedBrokers()[0])
	require.NoError(t, err)
	require.Zero(t, reply.Topics[0].Partitions[0].ErrorCode)
}
