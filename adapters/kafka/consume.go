package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/IBM/sarama"
)

// Consume joins the group and runs handler until ctx ends. It then waits for the
// handler to drain, leaves the group, closes its connections and returns nil.
// handler is a *Handler, a type that embeds one, or any sarama.ConsumerGroupHandler.
//
// A partition without a usable commit starts at its oldest record; Group.Sarama has
// the exceptions. Records that Kafka deleted before they were settled are logged as
// an error, and observed as adapters.EventSkipped.
//
// Consume returns an error, with its remedy, if no retry can fix it: a bad Group, a
// denied Read, credentials or settings that the broker refuses, or settings that
// the store refuses. It outlasts every other error, such as brokers that are down
// or a topic that is missing. Those go to the Handler's Logger at a bounded rate,
// and to its Observer as adapters.EventBrokerError.
func Consume(ctx context.Context, group Group, handler sarama.ConsumerGroupHandler) error {
	err := group.validate()
	if isNil(handler) {
		err = errors.Join(err, errors.New("the handler is nil or empty: pass one from NewHandler"))
	}
	if err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	group.Topics = slices.Compact(slices.Sorted(slices.Values(group.Topics)))
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c := &consumer{group: group, settings: group.settings(), report: newReporter(handler, group.Topics, stop)}
	c.run(ctx, handler)
	return c.report.failure()
}

// consumer is what one call of Consume keeps from one session to the next.
type consumer struct {
	group    Group
	settings *sarama.Config // as the user gave them
	report   *reporter
	gaps     reportedGaps

	cluster     *cluster
	member      sarama.ConsumerGroup
	errorReader sync.WaitGroup

	// firstSeen is the topics as the cluster first described them. It is nil until then.
	firstSeen map[string]topicInfo
	// startingPoints has the offsets at which new topics are to start, until the
	// group has commits on them. It is nil until findStartingPoints has succeeded.
	startingPoints map[string]map[topicPartition]int64
}

func (c *consumer) run(ctx context.Context, handler sarama.ConsumerGroupHandler) {
	defer c.close()
	keepJoining(ctx, handler, c.report, func(handler sarama.ConsumerGroupHandler) error { return c.runSession(ctx, handler) })
}

// runSession consumes the topics that exist, until the session ends.
func (c *consumer) runSession(ctx context.Context, handler sarama.ConsumerGroupHandler) error {
	if err := c.connect(); err != nil {
		return err
	}
	topics, err := c.cluster.topics(ctx, c.group.Topics)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted && c.firstSeen == nil {
		// Later on, this is more likely one broker's expired certificate than a wrong setting.
		c.report.fail(c.report.explain(err, "put the brokers' CA in Net.TLS.Config, and use the names on their certificates"))
	}
	if err != nil {
		return err
	}
	if c.firstSeen == nil {
		c.firstSeen = topics
	}
	if err := c.missingTopics(topics); len(topics) == 0 {
		return err
	} else if err != nil {
		c.report.passingError(err)
	}
	if err := c.findStartingPoints(ctx, topics); err != nil {
		return err
	}
	sessionCtx, end := context.WithCancelCause(ctx)
	defer end(nil)
	err = c.member.Consume(sessionCtx, slices.Sorted(maps.Keys(topics)), &sessionHandler{
		consumer: c, handler: handler, topics: topics, end: end, stopping: func() bool { return ctx.Err() != nil },
	})
	if sessionCtx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// missingTopics returns an error that names the group's topics that are not among existing.
func (c *consumer) missingTopics(existing map[string]topicInfo) error {
	missing := slices.DeleteFunc(slices.Clone(c.group.Topics), func(topic string) bool {
		_, exists := existing[topic]
		return exists
	})
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("the topics %q are missing: create them, or correct Group.Topics: %w", missing, sarama.ErrUnknownTopicOrPartition)
}

// connect makes the clients that are not made yet. It reaches no broker, but
// fails if sarama is set to resolve their names and cannot.
func (c *consumer) connect() error {
	if c.cluster == nil {
		client, err := sarama.NewClient(c.group.Brokers, c.group.clusterSettings())
		if err != nil {
			return err
		}
		c.cluster = &cluster{client: client, group: c.group.Name}
	}
	if c.member == nil {
		member, err := sarama.NewConsumerGroup(c.group.Brokers, c.group.Name, c.group.memberSettings())
		if err != nil {
			return err
		}
		c.member = member
		c.errorReader.Go(func() {
			for err := range member.Errors() {
				c.report.groupError(err)
			}
		})
	}
	return nil
}

func (c *consumer) close() {
	if c.member != nil {
		if err := c.member.Close(); err != nil {
			c.report.passingError(fmt.Errorf("leaving the group: %w", err))
		}
		c.errorReader.Wait()
	}
	if c.cluster != nil {
		_ = c.cluster.client.Close() // It fails only if it is closed already.
	}
}
