package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
)

const (
	// shortSession is how long a session must last to show that the consumer works.
	shortSession = 10 * time.Second
	// toleratedShortSessions may break down in a row before the backoff starts. An
	// older sarama does not say why a session ended, and a rebalance that comes
	// before the claims have started then looks like a breakdown.
	toleratedShortSessions = 2
)

var rejoin = backoff.Policy{Min: 250 * time.Millisecond, Max: 10 * time.Second}

// keepJoining calls runSession, which runs one session with the handler it is
// given, until ctx ends. A fatal error ends ctx through the reporter.
func keepJoining(ctx context.Context, handler sarama.ConsumerGroupHandler, report *reporter, runSession func(sarama.ConsumerGroupHandler) error) {
	for failures := 0; ctx.Err() == nil; {
		start := time.Now()
		watcher := &sessionWatcher{ConsumerGroupHandler: handler, report: report, started: map[topicPartition]bool{}}
		err := runSession(watcher)
		if ctx.Err() != nil {
			return
		}
		if watcher.lasted() >= shortSession {
			failures = 0
		}
		// After a rebalance, a longer pause would hold up the whole group.
		pause := rejoin.Min - time.Since(start)
		if _, misconfigured := errors.AsType[sarama.ConfigurationError](err); misconfigured {
			report.fail(report.explain(err, "correct that setting in the sarama.Config"))
		} else if err != nil {
			report.groupError(err)
			pause = rejoin.Delay(failures)
			failures++
		} else if cause := watcher.breakdown(); cause == nil {
			failures = 0
		} else if failures++; failures > toleratedShortSessions {
			report.shortSessions(cause)
			pause = rejoin.Delay(failures - toleratedShortSessions)
		}
		ctxutil.Sleep(ctx, pause)
	}
}

// sessionWatcher finds out how one session ends. sarama's Consume returns nil
// after a rebalance, and also after a claim has failed.
type sessionWatcher struct {
	sarama.ConsumerGroupHandler
	report *reporter

	session sarama.ConsumerGroupSession // nil until Setup
	setUpAt time.Time

	mu        sync.Mutex // guards the fields below while claims run
	started   map[topicPartition]bool
	earlyExit error // of the latest ConsumeClaim that returned while the session was live
}

func (w *sessionWatcher) Setup(session sarama.ConsumerGroupSession) error {
	w.session, w.setUpAt = session, time.Now()
	return w.ConsumerGroupHandler.Setup(session)
}

func (w *sessionWatcher) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	err := w.ConsumerGroupHandler.ConsumeClaim(session, claim)
	p := topicPartition{claim.Topic(), claim.Partition()}
	w.mu.Lock()
	w.started[p] = true
	if live := session.Context().Err() == nil; live && err != nil {
		w.earlyExit = fmt.Errorf("ConsumeClaim of %s returned: %w", p, err)
	} else if live {
		w.earlyExit = fmt.Errorf("ConsumeClaim of %s returned early: it must run until Messages is closed or the session ends", p)
	}
	w.mu.Unlock()
	if _, refused := errors.AsType[refusalError](err); refused {
		w.report.fail(err)
	}
	return err
}

func (w *sessionWatcher) lasted() time.Duration {
	if w.session == nil {
		return 0
	}
	return time.Since(w.setUpAt)
}

// breakdown says why the session ended, unless it was long or a rebalance ended it.
func (w *sessionWatcher) breakdown() error {
	if w.session == nil || w.lasted() >= shortSession {
		return nil
	}
	cause := context.Cause(w.session.Context())
	if errors.Is(cause, sarama.ErrRebalanceInProgress) || errors.Is(cause, errTopicsChanged) {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	unstarted := slices.DeleteFunc(claimed(w.session), func(p topicPartition) bool { return w.started[p] })
	switch {
	case w.earlyExit != nil:
		return w.earlyExit
	case len(unstarted) > 0:
		return fmt.Errorf("%d of the partitions did not start, such as %s: if a commit is out of range and "+
			"Consumer.Group.ResetInvalidOffsets is off, reset the group's offsets or turn that on", len(unstarted), unstarted[0])
	case errors.Is(cause, context.Canceled):
		return nil
	}
	return cause
}

// refusalError tells the store's lock.ErrInvalid from one that a ConsumeClaim of
// the user's own returns for another reason.
type refusalError struct{ error }

func (e refusalError) Unwrap() error { return e.error }
