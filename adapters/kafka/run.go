package kafka

import (
	"context"
	"errors"
	"slices"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters/internal/group"
)

// Run consumes the topics with a group that the caller owns, until ctx ends, and
// returns nil once the handler has drained. It joins again after each rebalance,
// and logs and backs off from an outage, a missing topic or sessions that keep
// ending early. It returns an error if the group is closed, the broker refuses its
// settings or credentials, or the store refuses its settings. It does not close the group.
//
// Prefer Consume. Run sees neither the group's settings nor the errors of its
// fetches and commits. With sarama's default of OffsetNewest, a partition without
// a usable commit skips the records it has, and Run can only warn of that.
func Run(ctx context.Context, group sarama.ConsumerGroup, topics []string, handler sarama.ConsumerGroupHandler) error {
	if group == nil || isNil(handler) || len(topics) == 0 || slices.Contains(topics, "") {
		return errors.New("kafka: Run needs a group, a handler and at least one topic, with no empty name")
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	report := newReporter(handler, topics, stop)
	keepJoining(ctx, handler, report, func(handler sarama.ConsumerGroupHandler) error {
		return group.Consume(ctx, topics, newestWarner{handler, report})
	})
	return report.Failure()
}

// newestWarner logs each claim that starts at the newest offset.
type newestWarner struct {
	sarama.ConsumerGroupHandler
	report *group.Reporter
}

func (w newestWarner) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	if claim.InitialOffset() == sarama.OffsetNewest {
		w.report.Logger.Warn("onceward: a partition has no usable commit and starts at its newest offset, which skips any records it has: "+
			"use kafka.Consume, or set Consumer.Offsets.Initial to sarama.OffsetOldest",
			"topic", claim.Topic(), "partition", claim.Partition())
	}
	return w.ConsumerGroupHandler.ConsumeClaim(session, claim)
}
