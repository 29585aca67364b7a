package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters/internal/delivery"
	"github.com/onceward/onceward/internal/ctxutil"
)

const commitEvery = time.Second

// partition runs the records of one claim. One goroutine owns its fields, and
// the workers and timers report to it on the channels.
type partition struct {
	policy  *delivery.Policy[*sarama.ConsumerMessage]
	session sarama.ConsumerGroupSession
	claim   sarama.ConsumerGroupClaim
	work    context.Context // the handlers'

	intake   intake
	window   window
	anchored bool // there is a committed offset
	running  int  // tries under way
	marking  int  // those of them that have only their mark left, unless the order is strict
	draining bool

	tries     chan *record // to an idle worker
	tried     chan *record
	succeeded chan *record // the handler has returned nil, and the mark is to come
	due       chan *record // a pause is over
}

func consumePartition(policy *delivery.Policy[*sarama.ConsumerMessage], session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) {
	owned, disown := context.WithCancel(session.Context())
	work, cancel := ctxutil.Graceful(owned, policy.Grace)
	defer cancel()
	p := &partition{
		policy: policy, session: session, claim: claim, work: work,
		intake:   intake{claim: claim},
		window:   window{strict: policy.Concurrency == 1, last: map[string]*record{}},
		anchored: claim.InitialOffset() >= 0,
		tries:    make(chan *record), tried: make(chan *record, 2*policy.Concurrency),
		succeeded: make(chan *record), due: make(chan *record, policy.MaxPending),
	}
	var committer sync.WaitGroup
	committer.Go(func() {
		// With auto-commit off nobody else commits. A session's partitions do it
		// at the same moment, so that one request serves them all.
		for ctxutil.Sleep(owned, time.Until(time.Now().Truncate(commitEvery).Add(commitEvery))) {
			session.Commit()
		}
	})
	p.loop(owned)
	disown()
	p.drain()
	committer.Wait()
	session.Commit()
}

// loop returns when the partition is revoked or the session ends.
func (p *partition) loop(owned context.Context) {
	probe := time.NewTicker(probeEvery)
	defer probe.Stop()
	for owned.Err() == nil {
		p.admit()
		for len(p.window.ready) > 0 && p.hasWorker() && owned.Err() == nil {
			p.start(shift(&p.window.ready), nil)
		}
		select {
		case m, open := <-p.intake.source(p.hasRoom()):
			if !open {
				return
			}
			p.intake.received(m)
		case r := <-p.tried:
			p.finish(r)
		case r := <-p.succeeded:
			p.overlap(r)
		case r := <-p.due:
			p.window.ready = append(p.window.ready, r)
		case <-probe.C:
			p.intake.probe(p.hasRoom())
		case <-owned.Done():
		}
	}
}

// hasWorker lets as many marks be under way as handlers.
func (p *partition) hasWorker() bool {
	return p.running-min(p.marking, p.policy.Concurrency) < p.policy.Concurrency
}

func (p *partition) hasRoom() bool { return len(p.window.records) < p.policy.MaxPending }

// admit moves what has been read into the window.
func (p *partition) admit() {
	for len(p.intake.ahead) > 0 && p.hasRoom() {
		m := shift(&p.intake.ahead)
		if !p.anchored {
			// A group with no offset starts at the newest by default, so after a
			// rebalance it would pass over this record. Reset moves an offset that
			// was out of range down, and Mark moves one up.
			p.session.ResetOffset(m.Topic, m.Partition, m.Offset, "")
			p.session.MarkOffset(m.Topic, m.Partition, m.Offset, "")
			p.session.Commit()
			p.anchored = true
		}
		p.window.add(p.policy.NewJob(m))
	}
	if p.intake.paused && len(p.intake.ahead) == 0 && p.hasRoom() {
		p.intake.unpause()
	}
}

// start tries r on a worker. With a verdict, its handler waits for that.
func (p *partition) start(r *record, verdict <-chan bool) {
	r.started, r.job.Gate = true, nil
	if verdict != nil {
		r.job.Gate = func() bool { return <-verdict }
	}
	r.job.Succeeded = func() { p.succeeded <- r }
	p.running++
	select {
	case p.tries <- r:
	default:
		go p.worker(r)
	}
}

// worker stays for further records, since its stack has grown to fit them.
func (p *partition) worker(r *record) {
	for ; r != nil; r = <-p.tries {
		r.step = r.job.Try(p.work)
		p.tried <- r
	}
}

// overlap sends another record's claim while r's mark is on its way. A handler that
// must follow r still waits until r is settled, because a commit in SQL can fail.
func (p *partition) overlap(r *record) {
	if !p.window.strict {
		r.marking = true
		p.marking++
	} else if next := r.next; next != nil && !next.started && !next.job.SameID(r.job) {
		r.verdict = make(chan bool, 1)
		p.start(next, r.verdict)
	}
}

func (p *partition) finish(r *record) {
	p.running--
	if r.marking {
		r.marking = false
		p.marking--
	}
	if r.verdict != nil {
		r.verdict <- r.step.Settled() && !p.draining
		r.verdict = nil
	}
	switch {
	case r.step.Settled():
		if offset, moved := p.window.settle(r); moved {
			p.session.MarkOffset(p.claim.Topic(), p.claim.Partition(), offset, "")
		}
	case p.window.strict && r != p.window.records[0]:
		r.started = false // It was early. The record before it will make it ready.
	default:
		r.retry = time.AfterFunc(r.step.Delay, func() { p.due <- r })
	}
}

// drain waits for the running handlers, however long they ignore cancellation.
func (p *partition) drain() {
	p.draining = true
	for p.running > 0 {
		select {
		case r := <-p.tried:
			p.finish(r)
		case <-p.succeeded:
		}
	}
	close(p.tries)
	for _, r := range p.window.records {
		if r.retry != nil {
			r.retry.Stop()
		}
		if r.job != nil {
			r.job.Close()
		}
	}
}
