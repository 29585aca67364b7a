package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/internal/ctxutil"
)

const (
	requestTries = 3
	requestPause = 250 * time.Millisecond
)

type topicPartition struct {
	topic     string
	partition int32
}

func (p topicPartition) String() string { return fmt.Sprintf("%s/%d", p.topic, p.partition) }

// claimed returns the partitions that the session has now, in order.
func claimed(session sarama.ConsumerGroupSession) (all []topicPartition) {
	for topic, partitions := range session.Claims() {
		for _, partition := range partitions {
			all = append(all, topicPartition{topic, partition})
		}
	}
	slices.SortFunc(all, func(a, b topicPartition) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	})
	return all
}

// topicInfo describes a topic that exists.
type topicInfo struct {
	// id differs between a topic and its successor of the same name. It is empty
	// before Kafka 2.8, and if the sarama.Config allows no request of that version.
	id         string
	partitions int32
}

// commit is what a group has stored for a partition.
type commit struct {
	offset   int64
	metadata string
}

// cluster makes the requests that a sarama.ConsumerGroup does not offer. It has a
// client of its own, since a broker answers a connection's requests in order, and
// the member's are held up by waiting fetches and joins. It is safe for concurrent use.
type cluster struct {
	client sarama.Client
	group  string
}

// request tries fn a few times, and returns its last result. If ctx ends first, fn
// goes on alone until sarama's network timeouts end it.
func request[T any](ctx context.Context, fn func() (T, error)) (T, error) {
	for try := 1; ; try++ {
		result, err := ctxutil.Await(ctx, fn)
		if err == nil || try == requestTries || remedyFor(err) != "" || !ctxutil.Sleep(ctx, requestPause) {
			return result, err
		}
	}
}

// disconnect closes the connection on which err happened, so that the next
// request opens a new one.
func disconnect(broker *sarama.Broker, err error) error {
	_ = broker.Close()
	return fmt.Errorf("broker %s: %w", broker.Addr(), err)
}

// topics describes those of the named topics that exist.
func (c *cluster) topics(ctx context.Context, names []string) (map[string]topicInfo, error) {
	return request(ctx, func() (map[string]topicInfo, error) {
		// This finds the live brokers and the leaders, but keeps topic ids and the causes
		// of some errors to itself. The request below meets the same errors.
		refreshErr := c.client.RefreshMetadata(names...)
		broker := c.client.LeastLoadedBroker()
		if broker == nil {
			return nil, cmp.Or(refreshErr, sarama.ErrOutOfBrokers)
		}
		req := sarama.NewMetadataRequest(c.client.Config().Version, names)
		reply, err := broker.GetMetadata(req)
		if err != nil {
			if errors.Is(refreshErr, sarama.ErrSASLAuthenticationFailed) {
				err = refreshErr
			}
			return nil, disconnect(broker, err)
		}
		topics := map[string]topicInfo{}
		for _, topic := range reply.Topics {
			switch topic.Err {
			case sarama.ErrNoError:
				info := topicInfo{partitions: int32(len(topic.Partitions))}
				if topic.Uuid != (sarama.Uuid{}) {
					info.id = base64.RawURLEncoding.EncodeToString(topic.Uuid[:])
				}
				topics[topic.Name] = info
			case sarama.ErrUnknownTopicOrPartition, sarama.ErrLeaderNotAvailable: // The latter is still being created.
			default:
				return nil, fmt.Errorf("topic %q: %w", topic.Name, topic.Err)
			}
		}
		return topics, nil
	})
}

// askCoordinator calls fn with the group's coordinator, and looks that up again
// after an error.
func askCoordinator[T any](ctx context.Context, c *cluster, fn func(*sarama.Broker) (T, error)) (T, error) {
	return request(ctx, func() (result T, err error) {
		broker, err := c.client.Coordinator(c.group)
		if err != nil {
			return result, fmt.Errorf("finding the coordinator of group %q: %w", c.group, err)
		}
		if result, err = fn(broker); err != nil {
			_ = c.client.RefreshCoordinator(c.group) // The next try reports what still fails.
		}
		return result, err
	})
}

// commits returns the group's commits, leaving out the partitions that have none.
func (c *cluster) commits(ctx context.Context, partitions []topicPartition) (map[topicPartition]commit, error) {
	if len(partitions) == 0 {
		return nil, nil // To Kafka, an empty list can mean every partition.
	}
	byTopic := map[string][]int32{}
	for _, p := range partitions {
		byTopic[p.topic] = append(byTopic[p.topic], p.partition)
	}
	return askCoordinator(ctx, c, func(broker *sarama.Broker) (map[topicPartition]commit, error) {
		reply, err := broker.FetchOffset(sarama.NewOffsetFetchRequest(c.client.Config().Version, c.group, byTopic))
		if err != nil {
			return nil, disconnect(broker, err)
		}
		commits := map[topicPartition]commit{}
		for _, p := range partitions {
			switch block := reply.GetBlock(p.topic, p.partition); {
			case reply.Err != sarama.ErrNoError:
				return nil, fmt.Errorf("reading the commits of group %q: %w", c.group, reply.Err)
			case block == nil:
				return nil, fmt.Errorf("reading the commit of %s: %w", p, sarama.ErrIncompleteResponse)
			case block.Err != sarama.ErrNoError:
				return nil, fmt.Errorf("reading the commit of %s: %w", p, block.Err)
			case block.Offset >= 0:
				commits[p] = commit{block.Offset, block.Metadata}
			}
		}
		return commits, nil
	})
}

// commit stores commits in one request, which Kafka refuses once the session's
// generation is over. Unlike the session's Commit it reports errors, takes the
// partitions of other members, and leaves alone what the handler has marked.
func (c *cluster) commit(ctx context.Context, session sarama.ConsumerGroupSession, commits map[topicPartition]commit) error {
	if len(commits) == 0 {
		return nil
	}
	_, err := askCoordinator(ctx, c, func(broker *sarama.Broker) (struct{}, error) {
		req := &sarama.OffsetCommitRequest{
			Version: 2, RetentionTime: -1, // The broker's own retention.
			ConsumerGroup: c.group, ConsumerID: session.MemberID(), ConsumerGroupGeneration: session.GenerationID(),
		}
		if c.client.Config().Version.IsAtLeast(sarama.V2_1_0_0) {
			req.Version = 6
		}
		for p, commit := range commits {
			req.AddBlockWithLeaderEpoch(p.topic, p.partition, commit.offset, -1, 0, commit.metadata)
		}
		reply, err := broker.CommitOffset(req)
		if err != nil {
			return struct{}{}, disconnect(broker, err)
		}
		for p := range commits {
			if code, answered := reply.Errors[p.topic][p.partition]; !answered {
				return struct{}{}, fmt.Errorf("committing %s: %w", p, sarama.ErrIncompleteResponse)
			} else if code != sarama.ErrNoError {
				return struct{}{}, fmt.Errorf("committing %s: %w", p, code)
			}
		}
		return struct{}{}, nil
	})
	return err
}

// byLeader groups the partitions that have a leader. The error is about the others.
func (c *cluster) byLeader(partitions []topicPartition) (leaders map[*sarama.Broker][]topicPartition, err error) {
	leaders = map[*sarama.Broker][]topicPartition{}
	for _, p := range partitions {
		if leader, leaderErr := c.client.Leader(p.topic, p.partition); leaderErr != nil {
			err = fmt.Errorf("finding the leader of %s: %w", p, leaderErr)
		} else {
			leaders[leader] = append(leaders[leader], p)
		}
	}
	return leaders, err
}

// offsets returns the partitions' sarama.OffsetOldest or sarama.OffsetNewest. With
// an error, it still returns those that it could read.
func (c *cluster) offsets(ctx context.Context, partitions []topicPartition, which int64, isolation sarama.IsolationLevel) (map[topicPartition]int64, error) {
	return request(ctx, func() (map[topicPartition]int64, error) {
		offsets := map[topicPartition]int64{}
		leaders, lastErr := c.byLeader(partitions)
		for leader, led := range leaders {
			req := sarama.NewOffsetRequest(c.client.Config().Version)
			req.IsolationLevel = isolation
			for _, p := range led {
				req.AddBlock(p.topic, p.partition, which, 1)
			}
			reply, err := leader.GetAvailableOffsets(req)
			if err != nil {
				lastErr = disconnect(leader, err)
				continue
			}
			for _, p := range led {
				if block := reply.GetBlock(p.topic, p.partition); block == nil {
					lastErr = fmt.Errorf("reading the offsets of %s: %w", p, sarama.ErrIncompleteResponse)
				} else if block.Err != sarama.ErrNoError {
					lastErr = fmt.Errorf("reading the offsets of %s: %w", p, block.Err)
				} else {
					offsets[p] = block.Offset
				}
			}
		}
		if lastErr != nil {
			c.refreshLeaders(partitions)
		}
		return offsets, lastErr
	})
}

// refreshLeaders prepares another try, which reports what still fails.
func (c *cluster) refreshLeaders(partitions []topicPartition) {
	var topics []string
	for _, p := range partitions {
		if !slices.Contains(topics, p.topic) {
			topics = append(topics, p.topic)
		}
	}
	_ = c.client.RefreshMetadata(topics...)
}
