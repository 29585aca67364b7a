package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters"
)

// Within each logWindow, an error's text is logged once, and so are at most
// maxLogLines different texts.
const (
	logWindow   = time.Minute
	maxLogLines = 10
)

// fatalErrors are the errors of a group that no retry fixes.
var fatalErrors = []struct {
	err    error
	remedy string
}{
	{sarama.ErrTopicAuthorizationFailed, "give this client's principal an ACL that allows Read on the topic"},
	{sarama.ErrGroupAuthorizationFailed, "give this client's principal an ACL that allows Read on the group"},
	{sarama.ErrSASLAuthenticationFailed, "correct the credentials in Net.SASL"},
	{sarama.ErrUnsupportedSASLMechanism, "set Net.SASL.Mechanism to one that the broker has enabled"},
	{sarama.ErrIllegalSASLState, "match Net.SASL to the listener's security protocol"},
	{sarama.ErrUnsupportedVersion, "set the sarama.Config's Version to one that the brokers support"},
	{sarama.ErrUnsupportedCompressionType, "set the sarama.Config's Version to 2.1 or later, which zstd needs"},
	{sarama.ErrInvalidTopic, "correct the topic's name"},
	{sarama.ErrInvalidGroupId, "correct the group's name"},
	{sarama.ErrInvalidSessionTimeout, "set Consumer.Group.Session.Timeout between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms"},
	{sarama.ErrInconsistentGroupProtocol, "put a strategy that the other members have in Consumer.Group.Rebalance.GroupStrategies"},
	{sarama.ErrFencedInstancedId, "give each process its own Consumer.Group.InstanceId"},
	{errOutOfRange, "move the commit with kafka-consumer-groups --reset-offsets, or turn Consumer.Group.ResetInvalidOffsets on"},
	{sarama.ErrClosedConsumerGroup, "close the group only after Run has returned"},
	{sarama.ErrClosedClient, "close the client only after Run has returned"},
}

// remedyFor returns "" if a retry may fix err.
func remedyFor(err error) string {
	for _, fatal := range fatalErrors {
		if errors.Is(err, fatal.err) {
			return fatal.remedy
		}
	}
	return ""
}

// embedder is a *Handler, or a type that embeds one.
type embedder interface{ embeddedHandler() *Handler }

func (h *Handler) embeddedHandler() *Handler { return h }

// isNil also reports a nil pointer, and a Handler that NewHandler did not make.
func isNil(handler sarama.ConsumerGroupHandler) bool {
	if v := reflect.ValueOf(handler); handler == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return true
	}
	e, ours := handler.(embedder)
	return ours && (e.embeddedHandler() == nil || e.embeddedHandler().policy == nil)
}

// reporter takes the errors of one call of Run or Consume. It is safe for
// concurrent use.
type reporter struct {
	topics  []string
	logger  *slog.Logger
	observe func(adapters.Event)
	stop    context.CancelFunc // ends the call

	mu          sync.Mutex // guards the fields below
	fatal       error
	windowStart time.Time
	logged      map[string]bool // the texts of this window
	suppressed  int             // errors left out since the last line
}

// newReporter uses the Logger and Observer of the handler's Config, if it has one.
func newReporter(handler sarama.ConsumerGroupHandler, topics []string, stop context.CancelFunc) *reporter {
	r := &reporter{topics: topics, logger: slog.Default(), observe: func(adapters.Event) {}, stop: stop}
	if e, ours := handler.(embedder); ours {
		policy := e.embeddedHandler().policy
		r.logger, r.observe = policy.Logger, policy.Observe
	}
	return r
}

// groupError ends the call if no retry fixes err, and otherwise reports it.
func (r *reporter) groupError(err error) {
	if remedy := remedyFor(err); remedy != "" {
		r.fail(r.explain(err, remedy))
	} else {
		r.passingError(err)
	}
}

// passingError reports an error that the consumer outlasts.
func (r *reporter) passingError(err error) {
	r.record(slog.LevelWarn, "onceward: the consumer group met an error and goes on", err)
}

func (r *reporter) shortSessions(cause error) {
	r.record(slog.LevelError, "onceward: the consumer group's sessions keep ending early, so it backs off", cause)
}

// record observes every error, and logs them at a bounded rate.
func (r *reporter) record(level slog.Level, message string, err error) {
	if suppressed, due := r.admit(message + err.Error()); due {
		r.logger.Log(context.Background(), level, message, "topics", r.topics, "error", err, "suppressed", suppressed)
	}
	r.observe(adapters.Event{Kind: adapters.EventBrokerError, Stuck: adapters.Stuck{Err: err}})
}

func (r *reporter) admit(text string) (suppressed int, due bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.windowStart) >= logWindow {
		r.windowStart, r.logged = time.Now(), map[string]bool{}
	}
	if r.logged[text] || len(r.logged) == maxLogLines {
		r.suppressed++
		return 0, false
	}
	r.logged[text] = true
	suppressed, r.suppressed = r.suppressed, 0
	return suppressed, true
}

// skipped reports that the offsets from first to last are gone. It is never suppressed.
func (r *reporter) skipped(p topicPartition, first, last int64) {
	count := last - first + 1
	r.logger.Error("onceward: Kafka deleted records before they were settled: raise the topic's retention, or clear lag and stuck records sooner",
		"topic", p.topic, "partition", p.partition, "first", first, "last", last, "count", count)
	r.observe(adapters.Event{Kind: adapters.EventSkipped, Count: count, Stuck: adapters.Stuck{
		Position: fmt.Sprintf("%s/%d", p, first),
		Err:      fmt.Errorf("kafka: offsets %d to %d of %s were deleted before they were settled", first, last, p),
	}})
}

func (r *reporter) explain(err error, remedy string) error {
	return fmt.Errorf("kafka: consuming %q: %w: %s", r.topics, err, remedy)
}

// fail ends the call, which returns the first such error.
func (r *reporter) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fatal == nil {
		r.fatal = err
	}
	r.stop()
}

func (r *reporter) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fatal
}
