package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
)

var rejoin = backoff.Policy{Min: 250 * time.Millisecond, Max: 10 * time.Second}

// fatalErrors are the errors of Consume that no retry fixes.
var fatalErrors = []error{
	sarama.ErrClosedConsumerGroup, sarama.ErrClosedClient, sarama.ErrInvalidTopic, sarama.ErrInvalidGroupId,
	sarama.ErrInvalidSessionTimeout, sarama.ErrInconsistentGroupProtocol, sarama.ErrFencedInstancedId,
	sarama.ErrTopicAuthorizationFailed, sarama.ErrGroupAuthorizationFailed, sarama.ErrSASLAuthenticationFailed,
}

// Run consumes the topics until ctx ends, and returns nil once the handler has
// drained. It joins again after each rebalance, and logs and retries an outage
// or a missing topic. It returns an error if the group is closed, the broker
// refuses its settings or credentials, or the store refuses its settings. It does not close the group.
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
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watched := &refusalWatcher{ConsumerGroupHandler: handler, stop: stop}
	for failures := 0; ctx.Err() == nil; failures++ {
		start := time.Now()
		err := group.Consume(ctx, topics, watched)
		_, misconfigured := errors.AsType[sarama.ConfigurationError](err)
		switch refusal := watched.refusal.Load(); {
		case refusal != nil:
			return *refusal
		case ctx.Err() != nil:
			return nil
		case misconfigured, slices.ContainsFunc(fatalErrors, func(f error) bool { return errors.Is(err, f) }):
			return fmt.Errorf("kafka: consuming %q: %w", topics, err)
		case err != nil:
			logger.WarnContext(ctx, "onceward: the consumer group failed and will join again", "topics", topics, "error", err)
			ctxutil.Sleep(ctx, rejoin.Delay(failures))
		case time.Since(start) > rejoin.Max:
			failures = -1
		default: // A pause here would hold up the whole group's rebalance.
			ctxutil.Sleep(ctx, rejoin.Min-time.Since(start))
		}
	}
	return nil
}

// refusalWatcher ends Run if the store refuses its settings. sarama does not pass
// the error of a ConsumeClaim on to the caller of Consume.
type refusalWatcher struct {
	sarama.ConsumerGroupHandler
	stop    context.CancelFunc
	refusal atomic.Pointer[error]
}

func (w *refusalWatcher) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	err := w.ConsumerGroupHandler.ConsumeClaim(session, claim)
	if _, refused := errors.AsType[refusalError](err); refused {
		w.refusal.Store(&err)
		w.stop()
	}
	return err
}

// refusalError tells the store's lock.ErrInvalid from one that a ConsumeClaim of
// the user's own returns for another reason.
type refusalError struct{ error }

func (e refusalError) Unwrap() error { return e.error }
