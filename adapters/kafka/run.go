package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
)

var rejoin = backoff.Policy{Min: 250 * time.Millisecond, Max: 10 * time.Second}

// final are the errors of Consume that no retry mends.
var final = []error{
	sarama.ErrClosedConsumerGroup, sarama.ErrClosedClient, sarama.ErrInvalidTopic, sarama.ErrInvalidGroupId,
	sarama.ErrInvalidSessionTimeout, sarama.ErrInconsistentGroupProtocol, sarama.ErrFencedInstancedId,
	sarama.ErrTopicAuthorizationFailed, sarama.ErrGroupAuthorizationFailed, sarama.ErrSASLAuthenticationFailed,
}

// Run consumes the topics until ctx ends, and returns nil once the handler has
// drained. It joins again after each rebalance, and logs and retries an outage
// or a missing topic. It returns an error if the group is closed, or the broker
// refuses its settings or credentials. It does not close the group.
func Run(ctx context.Context, group sarama.ConsumerGroup, topics []string, handler sarama.ConsumerGroupHandler) error {
	logger := slog.Default()
	if h, ours := handler.(*Handler); ours && h != nil {
		logger = h.policy.Logger
	} else if ours {
		handler = nil
	}
	if group == nil || handler == nil || len(topics) == 0 || slices.Contains(topics, "") {
		return errors.New("kafka: Run needs a group, a handler and at least one topic, with no empty name")
	}
	for quick := 0; ctx.Err() == nil; quick++ {
		start := time.Now()
		err := group.Consume(ctx, topics, handler)
		_, misconfigured := errors.AsType[sarama.ConfigurationError](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case misconfigured, slices.ContainsFunc(final, func(f error) bool { return errors.Is(err, f) }):
			return fmt.Errorf("kafka: consuming %q: %w", topics, err)
		case err != nil:
			logger.WarnContext(ctx, "onceward: the consumer group failed and will join again", "topics", topics, "error", err)
			ctxutil.Sleep(ctx, rejoin.Delay(quick))
		case time.Since(start) > rejoin.Max:
			quick = -1
		default: // A pause here would hold up the whole group's rebalance.
			ctxutil.Sleep(ctx, rejoin.Min-time.Since(start))
		}
	}
	return nil
}
