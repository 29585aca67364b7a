package kafkago

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"

	"github.com/onceward/onceward/adapters/internal/group"
)

// batchHeader is how a batch of records begins. Before Kafka 0.11, only the fields up to
// Magic were there, and Offset was that of the last record.
type batchHeader struct {
	Offset                       int64
	Length                       int32 // of what follows this field
	LeaderEpoch                  int32
	Magic                        int8
	CRC                          uint32
	Attributes                   protocol.Attributes
	LastOffsetDelta              int32
	FirstTimestamp, MaxTimestamp int64
	ProducerID                   int64
	ProducerEpoch                int16
	FirstSequence, Records       int32
}

const (
	lengthEnd = 12 // the bytes up to and with Length
	magicAt   = 16
	// logAppendTime is the attribute of a batch whose records all have its MaxTimestamp.
	logAppendTime protocol.Attributes = 1 << 3
)

// messages returns the committed records from offset on, and a marker for each batch
// that does not end in one.
func (f *fetchedPartition) messages(p group.Partition, offset int64) (messages []kafka.Message, _ error) {
	for rest := f.Batches; len(rest) > magicAt; {
		size := lengthEnd + int64(binary.BigEndian.Uint32(rest[lengthEnd-4:]))
		if size > int64(len(rest)) { // The fetch's limit has cut it off.
			break
		}
		header, records, err := f.decode(rest[:size])
		if err != nil && len(messages) == 0 {
			return nil, fmt.Errorf("the batch at offset %d: %w", offset, err)
		} else if err != nil {
			break // The next fetch starts here, and reports it.
		}
		rest = rest[size:]
		for _, m := range records {
			if m.Offset >= offset {
				m.Topic, m.Partition, m.HighWaterMark = p.Topic, int(p.Index), f.HighWatermark
				messages, offset = append(messages, m), m.Offset+1
			}
		}
		if last := header.Offset + int64(header.LastOffsetDelta); last >= offset {
			messages, offset = append(messages, marker(last)), last+1
		}
	}
	return messages, nil
}

// decode returns no records for a transaction's marker, or for a batch that was aborted.
func (f *fetchedPartition) decode(batch []byte) (header batchHeader, _ []kafka.Message, _ error) {
	if len(batch) <= magicAt {
		return header, nil, io.ErrUnexpectedEOF
	} else if batch[magicAt] < 2 {
		messages, err := f.unpacker.oldMessage(batch, true)
		return batchHeader{Offset: int64(binary.BigEndian.Uint64(batch))}, messages, err
	} else if _, err := binary.Decode(batch, binary.BigEndian, &header); err != nil {
		return header, nil, err
	}
	coversBatch := func(t fetch.ResponseTransaction) bool {
		return t.ProducerID == header.ProducerID && t.FirstOffset <= header.Offset+int64(header.LastOffsetDelta)
	}
	if header.Attributes.Control() {
		f.Aborted = slices.DeleteFunc(f.Aborted, coversBatch) // The marker ends its transaction.
		return header, nil, nil
	} else if header.Records == 0 || header.Attributes.Transactional() && slices.ContainsFunc(f.Aborted, coversBatch) {
		return header, nil, nil
	}
	messages, err := f.unpacker.batch(header, batch)
	if header.Attributes&logAppendTime != 0 {
		for i := range messages {
			messages[i].Time = time.UnixMilli(header.MaxTimestamp).UTC()
		}
	}
	return header, messages, err
}
