package kafka

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/internal/ctxutil"
)

// This file applies sarama.OffsetNewest to the topics that are new to the group.
// sarama.OffsetOldest needs none of it, since checkCommits starts every partition
// without a commit there.

const (
	// startingPointWait is how long a member waits for another to commit a topic's
	// starting points. It runs out if that one does not use Consume.
	startingPointWait = 10 * time.Second
	startingPointPoll = 100 * time.Millisecond
)

// findStartingPoints notes where the topics without any commit end. It does so once,
// before the first join, so that records which arrive during the join still run.
// A topic that was created since the consumer started has only new records, and
// gets no such starting point.
func (c *consumer) findStartingPoints(ctx context.Context, topics map[string]topicInfo) error {
	if c.startingPoints == nil && c.settings.Consumer.Offsets.Initial == sarama.OffsetNewest {
		found := map[string]map[topicPartition]int64{}
		for topic, info := range c.firstSeen {
			if _, exists := topics[topic]; !exists {
				continue
			}
			partitions := make([]topicPartition, min(info.partitions, topics[topic].partitions))
			for i := range partitions {
				partitions[i] = topicPartition{topic, int32(i)}
			}
			commits, err := c.cluster.commits(ctx, partitions)
			if err == nil && len(commits) == 0 {
				// For a reader of committed records, the end is before any open transaction.
				found[topic], err = c.cluster.offsets(ctx, partitions, sarama.OffsetNewest, c.settings.Consumer.IsolationLevel)
			}
			if err != nil {
				return err
			}
		}
		c.startingPoints = found
	}
	for topic := range c.startingPoints {
		if info, exists := topics[topic]; !exists || info.id != c.firstSeen[topic].id {
			delete(c.startingPoints, topic)
		}
	}
	return nil
}

// commitStartingPoints returns once the group has commits on each new topic.
//
// Kafka cannot commit on a condition, and a second writer could move a commit past
// a record that is being handled. So the member that owns a topic's partition 0
// commits for all its partitions, and the others wait for that.
func (s *sessionHandler) commitStartingPoints(session sarama.ConsumerGroupSession) error {
	ctx, deadline := session.Context(), time.Now().Add(startingPointWait)
	for {
		for topic, offsets := range s.startingPoints {
			existing, err := s.cluster.commits(ctx, slices.Collect(maps.Keys(offsets)))
			if err != nil {
				return err
			}
			if len(existing) == 0 {
				if !slices.Contains(session.Claims()[topic], 0) && time.Now().Before(deadline) {
					continue
				}
				commits := map[topicPartition]commit{}
				for p, offset := range offsets {
					commits[p] = commit{offset, s.topics[topic].tag()}
				}
				if err := s.cluster.commit(ctx, session, commits); err != nil {
					return err
				}
			}
			delete(s.startingPoints, topic)
		}
		if len(s.startingPoints) == 0 {
			return nil
		}
		if !ctxutil.Sleep(ctx, startingPointPoll) {
			return ctx.Err()
		}
	}
}
