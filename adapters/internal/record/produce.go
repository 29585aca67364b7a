package record

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/internal/deadletter"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/outbox"
)

// outboxIDHeader has the id of an outbox's message. It is stored format.
const outboxIDHeader = "Onceward-Message-Id"

// Refusal says why sending a record again will not help.
type Refusal int

// The refusals. TooLarge and Invalid may be the fault of another record that travelled with it.
const (
	NotRefused Refusal = iota
	TooLarge
	Invalid
	// UnusableTopic is one that is missing, or that denies Write.
	UnusableTopic
)

// Receipt says where a broker has stored a record, or why it has not.
type Receipt struct {
	Partition int32
	Offset    int64
	Err       error
}

// Producer connects a client's producer to this package. It is an outbox.Publisher.
type Producer struct {
	// Package starts each error, and SizeSetting is the client's limit on a record.
	Package, SizeSetting string
	// Send returns a Receipt for each record. It returns soon after ctx ends.
	Send func(context.Context, []Record) []Receipt
	// Classify takes a Receipt's error, which may be nil.
	Classify func(error) Refusal
}

// SendOne is a deadletter.Publish: it returns the position at which r is stored.
func (p *Producer) SendOne(ctx context.Context, r Record) (string, error) {
	receipt := p.Send(ctx, []Record{r})[0]
	if p.Classify(receipt.Err) == TooLarge {
		return "", fmt.Errorf("%w: %w", deadletter.ErrTooLarge, receipt.Err)
	} else if receipt.Err != nil {
		return "", receipt.Err
	}
	return Location{Topic: r.Topic, Partition: receipt.Partition, Offset: receipt.Offset}.Position(), nil
}

// DeadLetterTopic sends records to a topic. p.Send is nil if the user gave no producer.
func (t Type[M]) DeadLetterTopic(p *Producer, topic string) func(context.Context, M, adapters.Failure) error {
	return func(ctx context.Context, m M, f adapters.Failure) error {
		r := t.View(m)
		if p.Send == nil || topic == "" || topic == r.Topic {
			return fmt.Errorf("%s: DeadLetterTopic needs a producer, and a topic other than the record's own", p.Package)
		}
		first, _ := r.Origin()
		err := deadletter.Send(r.Message, deadletter.FailureHeaders(f, first.Place()), func(part deadletter.Message) (string, error) {
			return p.SendOne(ctx, Record{Location{Topic: topic}, part})
		})
		if err != nil {
			return fmt.Errorf("%s: topic %q: %w", p.Package, topic, err)
		}
		return nil
	}
}

// Publish implements outbox.Publisher.
func (p *Producer) Publish(ctx context.Context, rows []outbox.Record) []error {
	records := make([]Record, len(rows))
	for i, row := range rows {
		records[i] = fromOutbox(row)
	}
	errs := make([]error, len(rows))
	unusable := map[string]error{} // by topic
	for i, receipt := range p.Send(ctx, records) {
		err := receipt.Err
		if refusal := p.Classify(err); len(rows) > 1 && (refusal == TooLarge || refusal == Invalid) {
			err = p.Send(ctx, records[i:i+1])[0].Err
		}
		switch errs[i] = err; p.Classify(err) {
		case UnusableTopic:
			unusable[rows[i].Topic] = middleware.Permanent(fmt.Errorf("%s: the topic %q must exist, and allow Write: %w", p.Package, rows[i].Topic, err))
		case TooLarge:
			errs[i] = middleware.Permanent(fmt.Errorf("%s: raise the limit of the topic and of %s: %w", p.Package, p.SizeSetting, err))
		case Invalid:
			errs[i] = middleware.Permanent(fmt.Errorf("%s: the topic refuses it, as a compacted one does a record without a key: %w", p.Package, err))
		}
	}
	for i, err := range errs { // After a topic's first few errors, sarama gives the rest none of their own.
		if refusal := unusable[rows[i].Topic]; err != nil && refusal != nil {
			errs[i] = refusal
		}
	}
	return errs
}

func fromOutbox(row outbox.Record) Record {
	headers := append(make([]deadletter.Header, 0, 1+len(row.Headers)), deadletter.Header{Name: outboxIDHeader, Value: []byte(row.ID)})
	if len(row.Headers) > 0 {
		for _, name := range slices.Sorted(maps.Keys(row.Headers)) {
			headers = append(headers, deadletter.Header{Name: name, Value: []byte(row.Headers[name])})
		}
	}
	return Record{Location{Topic: row.Topic}, deadletter.Message{Key: row.Key, Value: row.Value, Headers: headers}}
}

// Failed returns the same error for n records.
func Failed(n int, err error) []Receipt { return slices.Repeat([]Receipt{{Err: err}}, n) }

// IsAny reports whether err is one of the targets.
func IsAny(err error, targets ...error) bool {
	return err != nil && slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
