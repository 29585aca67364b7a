package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

// rangeTimeout bounds the wait for the partitions' leaders, so that one which does
// not answer cannot hold up the whole group's rebalance.
const rangeTimeout = 10 * time.Second

var errOutOfRange = errors.New("the commit is out of range, and Consumer.Group.ResetInvalidOffsets is off")

// partitionState is a partition's commit, and the offsets that it may lie between.
type partitionState struct {
	commit         commit
	hasCommit      bool
	oldest, newest int64
}

// readStates leaves out the partitions whose leaders do not answer, and reports
// that. It returns an error if it cannot read the commits.
func (s *sessionHandler) readStates(session sarama.ConsumerGroupSession, partitions []topicPartition) (map[topicPartition]partitionState, error) {
	// The commits come first. Read later, one could be beyond the end that was read.
	commits, err := s.cluster.commits(session.Context(), partitions)
	if err != nil {
		return nil, err
	}
	for p, commit := range commits {
		// sarama may have read the commits before the starting points were among them.
		session.MarkOffset(p.topic, p.partition, commit.offset, commit.metadata)
	}
	ctx, cancel := context.WithTimeout(session.Context(), rangeTimeout)
	defer cancel()
	oldest, oldestErr := s.cluster.offsets(ctx, partitions, sarama.OffsetOldest, sarama.ReadUncommitted)
	newest, newestErr := s.cluster.offsets(ctx, partitions, sarama.OffsetNewest, sarama.ReadUncommitted)
	s.reportIfLive(session, cmp.Or(oldestErr, newestErr))
	states := map[topicPartition]partitionState{}
	for p, first := range oldest {
		if end, known := newest[p]; known {
			commit, hasCommit := commits[p]
			states[p] = partitionState{commit: commit, hasCommit: hasCommit, oldest: first, newest: end}
		}
	}
	return states, nil
}

// checkCommits moves each commit that is absent or unusable to its partition's
// oldest record, and returns those that it moved.
func (s *sessionHandler) checkCommits(session sarama.ConsumerGroupSession, states map[topicPartition]partitionState) (map[topicPartition]commit, error) {
	moved := map[topicPartition]commit{}
	for p, state := range states {
		if usable, err := s.judgeCommit(p, state); err != nil {
			return nil, err
		} else if !usable {
			moved[p] = commit{state.oldest, s.topics[p.topic].tag()}
		}
	}
	for p, commit := range moved {
		setOffset(session, p, commit.offset, commit.metadata)
	}
	// If this fails, the session's next commit carries the same offsets.
	s.reportIfLive(session, s.cluster.commit(session.Context(), session, moved))
	return moved, nil
}

// judgeCommit says whether a partition can start at its commit. If there is one
// and it cannot, it reports why, or returns errOutOfRange if the user forbids moving it.
func (s *sessionHandler) judgeCommit(p topicPartition, state partitionState) (usable bool, err error) {
	switch offset := state.commit.offset; {
	case !state.hasCommit:
		s.gaps.forget(p)
	case s.topics[p.topic].isStale(state.commit):
		s.gaps.forget(p)
		s.report.passingError(fmt.Errorf("the commit of %s is from a deleted topic of the same name, so it starts at its oldest record", p))
	case state.oldest <= offset && offset <= state.newest:
		return true, nil
	case !s.settings.Consumer.Group.ResetInvalidOffsets:
		return false, fmt.Errorf("%s is committed at %d, but starts at %d and ends at %d: %w: %w",
			p, offset, state.oldest, state.newest, errOutOfRange, sarama.ErrOffsetOutOfRange)
	case offset < state.oldest:
		if first := s.gaps.add(p, offset, state.oldest); first < state.oldest {
			s.report.skipped(p, first, state.oldest-1)
		}
	default:
		s.gaps.forget(p)
		s.report.passingError(fmt.Errorf("%s is committed at %d but ends at %d, so it starts at its oldest record; the broker may have lost records: %w",
			p, offset, state.newest, sarama.ErrOffsetOutOfRange))
	}
	return false, nil
}

// setOffset moves the session's offset either way: Reset moves one down, and Mark up.
func setOffset(session sarama.ConsumerGroupSession, p topicPartition, offset int64, metadata string) {
	session.ResetOffset(p.topic, p.partition, offset, metadata)
	session.MarkOffset(p.topic, p.partition, offset, metadata)
}

// reportedGaps keeps a gap from being reported again when the commit that should
// have passed it has failed.
type reportedGaps struct {
	mu   sync.Mutex
	ends map[topicPartition]int64
}

// add takes the gap from first up to end, and returns where its new part begins.
func (g *reportedGaps) add(p topicPartition, first, end int64) int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ends == nil {
		g.ends = map[topicPartition]int64{}
	}
	if reported := g.ends[p]; reported <= end { // Otherwise the offsets have started over.
		first = max(first, reported)
	}
	g.ends[p] = end
	return first
}

// forget is for a partition whose offsets may have started over.
func (g *reportedGaps) forget(p topicPartition) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.ends, p)
}
