package kafkago

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"
	"github.com/segmentio/kafka-go/protocol"
)

// This file reads records as "Message Format" in Kafka's documentation describes them.
// kafka-go's own reader decompresses without a limit, and allocates whatever a count asks for.

const (
	// maxUnpacked bounds the memory for the records of one fetch. It is more than the
	// 100 MiB that a broker takes in one request by default.
	maxUnpacked = 128 << 20
	// recordSize and headerSize are about what each takes in memory beyond its bytes.
	recordSize, headerSize = 200, 40
	// Data that decompresses to more than measureAbove is measured before it is kept.
	measureAbove = 8 << 20
)

var (
	errTooLarge = fmt.Errorf("unpacked, it is over %d bytes: have the producer send smaller batches, and move the group's offset past this one", maxUnpacked)
	errChecksum = errors.New("its checksum is wrong")
	errDamaged  = errors.New("its records do not have the lengths that it states")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// unpacker reads the batches of one fetch. The messages share no memory with the fetch,
// so one that waits does not keep the rest alive.
type unpacker struct{ used int }

// reserve counts n things of a size, and reports whether there is room for them.
func (u *unpacker) reserve(n, size int) bool {
	if n > (maxUnpacked-u.used)/size {
		return false
	}
	u.used += n * size
	return true
}

// batch reads the format of Kafka 0.11 and later.
func (u *unpacker) batch(header batchHeader, batch []byte) ([]kafka.Message, error) {
	if header.Magic != 2 {
		return nil, fmt.Errorf("its format %d is unknown", header.Magic)
	} else if header.CRC != crc32.Checksum(batch[magicAt+1+4:], castagnoli) {
		return nil, errChecksum
	}
	data, err := u.decompress(header.Attributes.Compression(), batch[binary.Size(header):])
	switch count := int(header.Records); {
	case err != nil:
		return nil, err
	case count < 0 || count > len(data):
		return nil, errDamaged
	case !u.reserve(count, recordSize):
		return nil, errTooLarge
	}
	all, messages := &decoder{rest: data}, make([]kafka.Message, header.Records)
	for i := range messages {
		d, m := &decoder{rest: all.nullable(all.signed())}, &messages[i]
		d.take(1) // the attributes
		m.Time = time.UnixMilli(header.FirstTimestamp + d.signed())
		m.Offset = header.Offset + d.signed()
		m.Key = bytes.Clone(d.nullable(d.signed()))
		m.Value = bytes.Clone(d.nullable(d.signed()))
		headers := d.count(uint64(max(0, d.signed())))
		if !u.reserve(headers, headerSize) {
			return nil, errTooLarge
		} else if headers > 0 {
			m.Headers = make([]protocol.Header, headers)
		}
		for j := range m.Headers {
			m.Headers[j].Key = string(d.nullable(d.signed()))
			m.Headers[j].Value = bytes.Clone(d.nullable(d.signed()))
		}
		if d.short || len(d.rest) > 0 {
			return nil, errDamaged
		}
	}
	if len(all.rest) > 0 {
		return nil, errDamaged
	}
	return messages, nil
}

// oldMessage reads the formats before Kafka 0.11: one record or, if it is an outer one, a
// wrapper whose value is more of them, compressed.
func (u *unpacker) oldMessage(message []byte, outer bool) ([]kafka.Message, error) {
	d := &decoder{rest: message}
	m := kafka.Message{Offset: d.fixed(8), Time: time.UnixMilli(0)}
	d.take(4) // the length
	if checksum := uint32(d.fixed(4)); checksum != crc32.ChecksumIEEE(d.rest) {
		return nil, errChecksum
	}
	magic, attributes := d.fixed(1), protocol.Attributes(d.fixed(1))
	if magic > 0 {
		m.Time = time.UnixMilli(d.fixed(8))
	}
	m.Key = bytes.Clone(d.nullable(d.fixed(4)))
	m.Value = bytes.Clone(d.nullable(d.fixed(4)))
	switch compressed := attributes.Compression() != compress.None; {
	case d.short || len(d.rest) > 0 || compressed && !outer:
		return nil, errDamaged
	case compressed:
		return u.unwrap(m, attributes)
	case !u.reserve(1, recordSize):
		return nil, errTooLarge
	}
	return []kafka.Message{m}, nil
}

func (u *unpacker) unwrap(wrapper kafka.Message, attributes protocol.Attributes) (messages []kafka.Message, _ error) {
	data, err := u.decompress(attributes.Compression(), wrapper.Value)
	if err != nil {
		return nil, err
	}
	for d := (&decoder{rest: data}); len(d.rest) > 0; {
		if len(d.rest) < lengthEnd {
			return nil, errDamaged
		}
		size := lengthEnd + uint64(binary.BigEndian.Uint32(d.rest[lengthEnd-4:]))
		inner, err := u.oldMessage(d.take(d.count(size)), false)
		if err != nil {
			return nil, err
		}
		messages = append(messages, inner...)
	}
	for i := range messages { // Their offsets may count from 0, and the wrapper has that of the last.
		messages[i].Offset += wrapper.Offset - messages[len(messages)-1].Offset
		if attributes&logAppendTime != 0 {
			messages[i].Time = wrapper.Time
		}
	}
	return messages, nil
}

// decompress refuses data that is too large without holding it, since a fetch that has
// failed is tried again and again.
func (u *unpacker) decompress(compression compress.Compression, data []byte) ([]byte, error) {
	codec := compression.Codec()
	switch {
	case compression != compress.None && codec == nil:
		return nil, fmt.Errorf("its compression %d is unknown", compression)
	case compression == compress.None && !u.reserve(len(data), 1):
		return nil, errTooLarge
	case compression == compress.None:
		return data, nil
	}
	first := codec.NewReader(bytes.NewReader(data))
	defer first.Close()
	start, err := io.ReadAll(io.LimitReader(first, measureAbove))
	var more int64
	if err == nil && len(start) == measureAbove {
		more, err = io.Copy(io.Discard, io.LimitReader(first, maxUnpacked))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("decompressing it: %w", err)
	case !u.reserve(len(start)+int(more), 1):
		return nil, errTooLarge
	case more == 0:
		return start, nil
	}
	second := codec.NewReader(bytes.NewReader(data))
	defer second.Close()
	whole := make([]byte, len(start)+int(more))
	_, err = io.ReadFull(second, whole)
	return whole, err
}

// signed reads a varint in zigzag form.
func (d *decoder) signed() int64 {
	n := d.varint()
	return int64(n>>1) ^ -int64(n&1)
}

// fixed reads a signed big-endian number of size bytes.
func (d *decoder) fixed(size int) int64 {
	var b [8]byte
	copy(b[:], d.take(size))
	return int64(binary.BigEndian.Uint64(b[:])) >> (64 - 8*size)
}

// nullable takes length bytes. A negative length stands for nil.
func (d *decoder) nullable(length int64) []byte {
	if length < 0 {
		return nil
	}
	return d.take(d.count(uint64(length)))
}
