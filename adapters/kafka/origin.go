package kafka

import (
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters/internal/deadletter"
)

// original returns a dead letter that is back on its topic with the partition,
// offset and timestamp that it first had. Any other record is returned as it is.
func original(m *sarama.ConsumerMessage) *sarama.ConsumerMessage {
	if len(m.Headers) == 0 {
		return m
	}
	at, ok := parseLocation(deadletter.Origin(lookup(m), defaultIDPrefix))
	if !ok || at.topic != m.Topic || at.timestamp.IsZero() {
		return m
	}
	first := *m
	first.Partition, first.Offset, first.Timestamp = at.partition, at.offset, at.timestamp
	return &first
}

// interruptedIn returns the scope in which a dead letter that is back on its topic
// had been interrupted, or "".
func interruptedIn(m *sarama.ConsumerMessage) string {
	scope := deadletter.InterruptedIn(lookup(m))
	if scope == "" {
		return ""
	}
	if at, _ := parseLocation(deadletter.Position(lookup(m))); at.topic != m.Topic && original(m) == m {
		return ""
	}
	return scope
}

// isLetter reports whether m is a dead letter that is not back on its topic.
func isLetter(m *sarama.ConsumerMessage) bool {
	from, ok := parseLocation(deadletter.Position(lookup(m)))
	return ok && from.topic != m.Topic
}

func defaultIDPrefix(position string) string { return position + "/" }

func lookup(m *sarama.ConsumerMessage) deadletter.Lookup {
	return func(name string) (value string) {
		for _, h := range m.Headers {
			if h != nil && string(h.Key) == name {
				value = string(h.Value)
			}
		}
		return value
	}
}

// location is what position or place has written. A position has no timestamp.
type location struct {
	topic     string
	partition int32
	offset    int64
	timestamp time.Time
}

func parseLocation(s string) (_ location, ok bool) {
	if s == "" {
		return location{}, false
	}
	fields := strings.Split(s, "/")
	if len(fields) != 3 && len(fields) != 4 {
		return location{}, false
	}
	var numbers [3]int64
	for i, field := range fields[1:] {
		n, err := strconv.ParseUint(field, 10, [...]int{31, 63, 63}[i])
		if err != nil {
			return location{}, false
		}
		numbers[i] = int64(n)
	}
	at := location{topic: fields[0], partition: int32(numbers[0]), offset: numbers[1]}
	if len(fields) == 4 {
		at.timestamp = time.UnixMilli(numbers[2])
	}
	return at, true
}
