package group

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/backoff"
)

const (
	// WatchEvery is how often a session checks its topics.
	WatchEvery = 5 * time.Second
	// ShortSession is how long a session must last to show that the consumer works.
	ShortSession = 10 * time.Second
)

// Rejoin paces the sessions that follow a failure.
var Rejoin = backoff.Policy{Min: 250 * time.Millisecond, Max: 10 * time.Second}

// ErrTopicsChanged ends a session, so that the next one starts on the topics as they are.
var ErrTopicsChanged = errors.New("a topic was created, deleted or given more partitions")

// Consumer is what one call that consumes keeps from one session to the next.
type Consumer struct {
	Cluster Cluster
	Report  *Reporter
	// Topics is empty if the Cluster chooses them, by a pattern.
	Topics []string
	// ErrUnknownTopic is the client's error for a topic that is missing.
	ErrUnknownTopic error
	// StartAtNewest applies only to a topic on which the group has no commit at all.
	StartAtNewest bool
	ReadCommitted bool
	// ErrOutOfRange is the client's error for an offset that a partition does not have.
	ErrOutOfRange error
	// ErrNoReset, if set, is returned for a commit that is out of range, which is then left there.
	ErrNoReset error

	gaps reportedGaps
	// firstSeen is the topics as the cluster first described them. It is nil until then.
	firstSeen map[string]Topic
	// startingPoints has the offsets at which new topics are to start, until the
	// group has commits on them. It is nil until findStartingPoints has succeeded.
	startingPoints map[string]map[Partition]int64
}

// PrepareJoin is called before each join of the group. It finds where the partitions
// start, and returns the topics that exist, which are at least one.
func (c *Consumer) PrepareJoin(ctx context.Context) (map[string]Topic, error) {
	topics, err := c.Cluster.Topics(ctx, c.Topics)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted && c.firstSeen == nil {
		// Later on, this is more likely one broker's expired certificate than a wrong setting.
		c.Report.FailWith(err, "put the brokers' CA in "+c.Report.Client.TLSSetting+", and use the names on their certificates")
	}
	if err != nil {
		return nil, err
	}
	if c.firstSeen == nil {
		c.firstSeen = topics
	}
	if err := c.missingTopics(topics); len(topics) == 0 {
		return nil, err
	} else if err != nil {
		c.Report.PassingError(err)
	}
	return topics, c.findStartingPoints(ctx, topics)
}

// CheckTopics returns ErrTopicsChanged if the topics differ from those that PrepareJoin returned.
func (c *Consumer) CheckTopics(ctx context.Context, before map[string]Topic) error {
	topics, err := c.Cluster.Topics(ctx, c.Topics)
	if err != nil {
		return err
	}
	if !maps.Equal(topics, before) {
		c.Report.Logger.Info("onceward: the consumer joins its group again", "topics", c.Report.Topics, "cause", ErrTopicsChanged)
		return ErrTopicsChanged
	}
	if err := c.missingTopics(topics); err != nil {
		c.Report.PassingError(err)
	}
	return nil
}

// missingTopics returns an error that names the topics that are not among existing.
func (c *Consumer) missingTopics(existing map[string]Topic) error {
	missing := slices.DeleteFunc(slices.Clone(c.Topics), func(topic string) bool {
		_, exists := existing[topic]
		return exists
	})
	if len(existing) == 0 {
		missing = c.Report.Topics // Those may be patterns.
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("the topics %q are missing: create them, or correct %s: %w", missing, c.Report.Client.TopicsSetting, c.ErrUnknownTopic)
}

// Commits is the Cluster's, for any number of partitions.
func (c *Consumer) Commits(ctx context.Context, partitions []Partition) (map[Partition]Commit, error) {
	if len(partitions) == 0 {
		return nil, nil // To Kafka, an empty list can mean every partition.
	}
	return c.Cluster.Commits(ctx, partitions)
}

// ReportIfLive reports err, unless it is nil or only says that ctx has ended.
func (c *Consumer) ReportIfLive(ctx context.Context, err error) {
	if err != nil && !errors.Is(err, ctx.Err()) {
		c.Report.GroupError(err)
	}
}
