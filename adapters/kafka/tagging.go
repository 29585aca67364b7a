package kafka

import (
	"cmp"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters/internal/group"
)

// taggingSession tags the offsets for which the handler gives no metadata. See group.Topic.Tag.
type taggingSession struct {
	sarama.ConsumerGroupSession
	tags map[string]string // by topic
}

func newTaggingSession(session sarama.ConsumerGroupSession, topics map[string]group.Topic) *taggingSession {
	tags := map[string]string{}
	for topic, info := range topics {
		tags[topic] = info.Tag()
	}
	return &taggingSession{session, tags}
}

func (s *taggingSession) MarkOffset(topic string, partition int32, offset int64, metadata string) {
	s.ConsumerGroupSession.MarkOffset(topic, partition, offset, cmp.Or(metadata, s.tags[topic]))
}

func (s *taggingSession) ResetOffset(topic string, partition int32, offset int64, metadata string) {
	s.ConsumerGroupSession.ResetOffset(topic, partition, offset, cmp.Or(metadata, s.tags[topic]))
}

func (s *taggingSession) MarkMessage(m *sarama.ConsumerMessage, metadata string) {
	s.ConsumerGroupSession.MarkMessage(m, cmp.Or(metadata, s.tags[m.Topic]))
}
