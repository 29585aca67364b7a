package kafkago

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// topicIDVersion is the first version of Kafka's metadata request with topic ids. It came
// with Kafka 2.8, and kafka-go does not have it.
const topicIDVersion = 10

// topicsRequest is a protocol.RawExchanger. A Transport would answer a plain metadata
// request from its cache, and without the topics' ids.
type topicsRequest struct {
	names    []string
	clientID string
	version  int16
}

type topicsReply struct {
	*metadata.Response
	ids map[string][16]byte
}

func (*topicsRequest) ApiKey() protocol.ApiKey { return protocol.Metadata } //nolint:revive // protocol.Message has this name.

func (r *topicsRequest) Required(versions map[protocol.ApiKey]int16) bool {
	r.version = versions[protocol.Metadata]
	return true
}

// RawExchange reads the ids first. If a topic is replaced in between, the next check differs.
func (r *topicsRequest) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	ids, err := r.readIDs(conn)
	if err != nil {
		return nil, err
	}
	reply, err := protocol.RoundTrip(conn, r.version, 0, r.clientID, &metadata.Request{TopicNames: r.names})
	if err != nil {
		return nil, err
	}
	return &topicsReply{reply.(*metadata.Response), ids}, nil
}

// readIDs returns none for a broker that has none.
func (r *topicsRequest) readIDs(conn io.ReadWriter) (map[string][16]byte, error) {
	versions, err := protocol.RoundTrip(conn, 0, 0, r.clientID, &apiversions.Request{})
	if err != nil || !slices.ContainsFunc(versions.(*apiversions.Response).ApiKeys, func(k apiversions.ApiKeyResponse) bool {
		return protocol.ApiKey(k.ApiKey) == protocol.Metadata && k.MinVersion <= topicIDVersion && topicIDVersion <= k.MaxVersion
	}) {
		return nil, err
	}
	if _, err := conn.Write(r.encode()); err != nil {
		return nil, err
	}
	body, err := readReply(conn)
	if err != nil {
		return nil, err
	}
	return decodeIDs(body)
}

// encode and decodeIDs follow the "flexible" encoding of Kafka's protocol guide: a length is
// a varint of one more than it, and each structure ends in a list of tagged fields.
func (r *topicsRequest) encode() []byte {
	const noTags = 0
	b := make([]byte, 4) // the size
	b = binary.BigEndian.AppendUint16(b, uint16(protocol.Metadata))
	b = binary.BigEndian.AppendUint16(b, topicIDVersion)
	b = binary.BigEndian.AppendUint32(b, 0) // the correlation id
	b = append(binary.BigEndian.AppendUint16(b, uint16(len(r.clientID))), r.clientID...)
	b = binary.AppendUvarint(append(b, noTags), uint64(len(r.names)+1))
	for _, name := range r.names {
		b = append(b, make([]byte, 16)...) // no id
		b = append(append(binary.AppendUvarint(b, uint64(len(name)+1)), name...), noTags)
	}
	b = append(b, 0, 0, 0, noTags) // Create no topic, and list no permissions.
	binary.BigEndian.PutUint32(b, uint32(len(b)-4))
	return b
}

func decodeIDs(body []byte) (map[string][16]byte, error) {
	d, ids := &decoder{rest: body}, map[string][16]byte{}
	d.skipTags()
	d.take(4)              // the throttle time
	for range d.length() { // the brokers
		d.take(4)          // id
		d.take(d.length()) // host
		d.take(4)          // port
		d.take(d.length()) // rack
		d.skipTags()
	}
	d.take(d.length())     // the cluster's id
	d.take(4)              // the controller
	for range d.length() { // the topics
		d.take(2) // error
		name := string(d.take(d.length()))
		var id [16]byte
		copy(id[:], d.take(16))
		ids[name] = id
		d.take(1)              // whether it is internal
		for range d.length() { // its partitions
			d.take(2 + 4 + 4 + 4) // error, index, leader and its epoch
			for range 3 {         // the replicas: all, in sync and offline
				d.take(4 * d.length())
			}
			d.skipTags()
		}
		d.take(4) // permissions
		d.skipTags()
	}
	if d.short {
		return nil, fmt.Errorf("reading the topics' ids: %w", io.ErrUnexpectedEOF)
	}
	return ids, nil
}

// decoder returns zeros once the reply has turned out short.
type decoder struct {
	rest  []byte
	short bool
}

func (d *decoder) take(n int) (taken []byte) {
	if n > len(d.rest) {
		d.rest, d.short = nil, true
		return nil
	}
	taken, d.rest = d.rest[:n], d.rest[n:]
	return taken
}

func (d *decoder) varint() uint64 {
	value, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.rest, d.short = nil, true
		return 0
	}
	d.take(size)
	return value
}

// count bounds a number of elements or bytes by what is left.
func (d *decoder) count(n uint64) int {
	if n > uint64(len(d.rest)) {
		d.rest, d.short = nil, true
		return 0
	}
	return int(n)
}

// length is 0 for null too.
func (d *decoder) length() int { return d.count(max(d.varint(), 1) - 1) }

func (d *decoder) skipTags() {
	for range d.count(d.varint()) {
		d.varint()
		d.take(d.count(d.varint()))
	}
}

// maxReply bounds a reply, and so one batch of records.
const maxReply = 256 << 20

// readReply returns what follows a reply's size and correlation id.
func readReply(conn io.Reader) ([]byte, error) {
	var head struct{ Size, CorrelationID int32 }
	if err := binary.Read(conn, binary.BigEndian, &head); err != nil {
		return nil, err
	} else if head.Size < 4 || head.Size > maxReply {
		return nil, fmt.Errorf("the broker's reply has %d bytes, and the limit is %d", head.Size, maxReply)
	}
	body := make([]byte, head.Size-4)
	_, err := io.ReadFull(conn, body)
	return body, err
}
