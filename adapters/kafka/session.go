package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/internal/ctxutil"
)

const (
	// watchEvery is how often a session looks at its topics and commits.
	watchEvery = 5 * time.Second
	// lastLookTimeout bounds the look for transaction markers at a shutdown.
	lastLookTimeout = 5 * time.Second
)

// errTopicsChanged ends a session, so that the next one starts on the topics as they are.
var errTopicsChanged = errors.New("a topic was created, deleted or given more partitions")

// sessionHandler stands between sarama and the user's handler for one session of
// Consume. It lets the handler have a partition only once its commit is checked.
type sessionHandler struct {
	*consumer
	handler  sarama.ConsumerGroupHandler
	topics   map[string]topicInfo // as they were before the join
	end      context.CancelCauseFunc
	stopping func() bool // whether Consume is about to return

	tagged  sarama.ConsumerGroupSession // the handler's session; nil unless its Setup was called
	checked sync.Map                    // the topicPartitions that Setup checked, until their claims start
	watcher sync.WaitGroup
}

func (s *sessionHandler) Setup(session sarama.ConsumerGroupSession) error {
	if err := s.prepare(session); session.Context().Err() != nil {
		return nil // The session is over, and sarama starts no claim.
	} else if err != nil {
		return err
	}
	s.tagged = newTaggingSession(session, s.topics)
	s.watcher.Go(func() { s.watch(session) })
	return s.handler.Setup(s.tagged)
}

// prepare gives the session's partitions usable commits, before sarama starts them.
func (s *sessionHandler) prepare(session sarama.ConsumerGroupSession) error {
	if err := s.commitStartingPoints(session); err != nil {
		return err
	}
	states, err := s.readStates(session, claimed(session))
	if err != nil {
		return err
	}
	for p := range states {
		s.checked.Store(p, true)
	}
	_, err = s.checkCommits(session, states)
	return err
}

// ConsumeClaim reports errors itself. Among the group's errors, one from the
// handler's own producer could be taken for a fatal one of the group.
func (s *sessionHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	p := topicPartition{claim.Topic(), claim.Partition()}
	if _, checked := s.checked.LoadAndDelete(p); !checked || claim.InitialOffset() < 0 {
		if err := s.checkClaim(session, p, claim.InitialOffset()); err != nil {
			s.reportIfLive(session, err)
			return nil // This ends the session.
		}
	}
	err := s.handler.ConsumeClaim(s.tagged, claim)
	_, refused := errors.AsType[refusalError](err)
	if err != nil && !refused && !errors.Is(err, session.Context().Err()) {
		s.report.passingError(fmt.Errorf("ConsumeClaim of %s returned: %w", p, err))
	}
	return nil
}

// checkClaim is for a partition that sarama has started already: a cooperative
// rebalance added it without a Setup, or its commit went out of range just after one.
func (s *sessionHandler) checkClaim(session sarama.ConsumerGroupSession, p topicPartition, startedAt int64) error {
	states, err := s.readStates(session, []topicPartition{p})
	if err != nil {
		return err
	}
	state, known := states[p]
	if !known {
		return fmt.Errorf("the commit of %s could not be checked, so the consumer joins again", p)
	}
	moved, err := s.checkCommits(session, states)
	if err != nil {
		return err
	}
	switch _, wasMoved := moved[p]; {
	case wasMoved && startedAt > state.oldest:
		return fmt.Errorf("%s started at a commit that is not usable, so the consumer joins again", p)
	case !wasMoved && startedAt < 0:
		// The commit was beyond the end when sarama looked, and records have arrived since.
		setOffset(s.tagged, p, state.oldest, "")
	}
	return nil
}

func (s *sessionHandler) Cleanup(session sarama.ConsumerGroupSession) error {
	s.watcher.Wait()
	if s.tagged == nil {
		return nil
	}
	if err := s.handler.Cleanup(s.tagged); err != nil {
		s.report.passingError(fmt.Errorf("the handler's Cleanup returned: %w", err))
	}
	if s.stopping() {
		s.commitPastMarkers(session)
	}
	return nil
}

// watch ends the session when its topics change. It also marks the transaction
// markers in front of which a commit has stood still since the last look.
func (s *sessionHandler) watch(session sarama.ConsumerGroupSession) {
	var previous map[topicPartition]commit
	for ctx := session.Context(); ctxutil.Sleep(ctx, watchEvery); {
		topics, err := s.cluster.topics(ctx, s.group.Topics)
		if err != nil {
			s.reportIfLive(session, err)
			continue
		}
		if !maps.Equal(topics, s.topics) {
			s.report.logger.Info("onceward: the consumer joins its group again", "topics", s.group.Topics, "cause", errTopicsChanged)
			s.end(errTopicsChanged)
			return
		}
		if err := s.missingTopics(topics); err != nil {
			s.report.passingError(err)
		}
		commits, err := s.cluster.commits(ctx, claimed(session))
		s.reportIfLive(session, err)
		still := maps.Clone(commits)
		maps.DeleteFunc(still, func(p topicPartition, c commit) bool { return previous[p] != c })
		s.markPastMarkers(ctx, session, still)
		previous = commits
	}
}

func (s *sessionHandler) markPastMarkers(ctx context.Context, session sarama.ConsumerGroupSession, commits map[topicPartition]commit) map[topicPartition]commit {
	moved := s.cluster.pastMarkers(ctx, commits)
	for p, commit := range moved {
		session.MarkOffset(p.topic, p.partition, commit.offset, commit.metadata)
	}
	return moved
}

// commitPastMarkers does at a shutdown what watch has had no time for. If it fails,
// the worst that follows is a marker reported as a skipped record.
func (s *sessionHandler) commitPastMarkers(session sarama.ConsumerGroupSession) {
	if s.settings.Consumer.Offsets.AutoCommit.Enable {
		session.Commit() // sarama is about to do the same.
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(session.Context()), lastLookTimeout)
	defer cancel()
	if commits, err := s.cluster.commits(ctx, claimed(session)); err == nil {
		_ = s.cluster.commit(ctx, session, s.markPastMarkers(ctx, session, commits))
	}
}

// reportIfLive reports err, unless it is nil or only says that the session is over.
func (s *sessionHandler) reportIfLive(session sarama.ConsumerGroupSession, err error) {
	if err != nil && !errors.Is(err, session.Context().Err()) {
		s.report.groupError(err)
	}
}
