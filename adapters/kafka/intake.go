package kafka

import (
	"time"

	"github.com/IBM/sarama"
)

// probeEvery is how often a full window checks that it is still moving.
const probeEvery = 250 * time.Millisecond

// pauser is what sarama's claims offer. Unlike the group's Pause, it ends with
// the claim.
type pauser interface {
	Pause()
	Resume()
	IsPaused() bool
}

// intake reads a claim. The only sign of a cooperative revocation is that the
// channel closes, behind the records in its buffer. A partition that is too slow
// to get there soon pauses its fetching, and reads ahead what is under way.
type intake struct {
	claim  sarama.ConsumerGroupClaim
	ahead  []*sarama.ConsumerMessage
	reads  int // since the last probe
	paused bool
	resume func() // nil unless the pause is ours
}

// source returns the channel to read from, or nil.
func (in *intake) source(room bool) <-chan *sarama.ConsumerMessage {
	if room || in.paused {
		return in.claim.Messages()
	}
	return nil
}

func (in *intake) received(m *sarama.ConsumerMessage) {
	in.reads++
	in.ahead = append(in.ahead, m)
}

func (in *intake) probe(room bool) {
	fetcher, ok := in.claim.(pauser)
	if ok && !room && !in.paused && in.reads <= cap(in.claim.Messages()) {
		in.paused = true
		if !fetcher.IsPaused() {
			fetcher.Pause()
			in.resume = fetcher.Resume
		}
	}
	in.reads = 0
}

func (in *intake) unpause() {
	if in.resume != nil {
		in.resume()
	}
	in.paused, in.resume = false, nil
}
