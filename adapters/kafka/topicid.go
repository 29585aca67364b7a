package kafka

import (
	"cmp"
	"strings"

	"github.com/IBM/sarama"
)

// sarama fetches and commits by a topic's name. If the topic is deleted and created
// again, it goes on at the old offset, and commits past records that it never read.
// So Consume tags each commit with the id of the topic that its session began on,
// and whoever finds a commit with another topic's tag starts at the oldest record.

const tagPrefix = "onceward-topic-id:"

// tag returns the metadata for a commit on the topic.
func (t topicInfo) tag() string {
	if t.id == "" {
		return ""
	}
	return tagPrefix + t.id
}

// isStale reports whether c is known to be from an earlier topic of t's name.
func (t topicInfo) isStale(c commit) bool {
	id, tagged := strings.CutPrefix(c.metadata, tagPrefix)
	return tagged && t.id != "" && id != t.id
}

// taggingSession tags the offsets for which the handler gives no metadata.
type taggingSession struct {
	sarama.ConsumerGroupSession
	tags map[string]string // by topic
}

func newTaggingSession(session sarama.ConsumerGroupSession, topics map[string]topicInfo) *taggingSession {
	tags := map[string]string{}
	for topic, info := range topics {
		tags[topic] = info.tag()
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
