package kafka

import (
	"time"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters/internal/delivery"
)

// record is one delivered record that is not yet committed.
type record struct {
	job     *delivery.Job[*sarama.ConsumerMessage] // nil once settled
	offset  int64
	key     string
	ordered bool    // it takes its turn among the records of its key
	next    *record // the one of its key that waits for it

	started bool // it has been tried, or is being tried
	marking bool // it counts in partition.marking
	step    delivery.Step
	retry   *time.Timer
	verdict chan bool // if next was started early, tells it whether to go on
}

// window holds a partition's records from the commit on, in the order of
// delivery, since offsets have gaps. It says which may run and what to commit.
type window struct {
	strict  bool // all records share one order
	records []*record
	last    map[string]*record // the latest unsettled record of each key
	ready   []*record
}

func (w *window) add(job *delivery.Job[*sarama.ConsumerMessage]) {
	r := &record{job: job, offset: job.Msg.Offset, ordered: w.strict || job.Msg.Key != nil}
	if !w.strict {
		r.key = string(job.Msg.Key)
	}
	w.records = append(w.records, r)
	if r.ordered {
		before := w.last[r.key]
		w.last[r.key] = r
		if before != nil {
			before.next = r
			return
		}
	}
	w.ready = append(w.ready, r)
}

// settle returns the offset to commit, if r lets it move.
func (w *window) settle(r *record) (offset int64, moved bool) {
	r.job = nil
	if !w.strict {
		w.pass(r)
	}
	for len(w.records) > 0 && w.records[0].job == nil {
		first := shift(&w.records)
		offset, moved = first.offset+1, true
		if w.strict { // A duplicate that was started early passes the turn on only now.
			w.pass(first)
		}
	}
	return offset, moved
}

// pass gives r's turn to the next record of its key.
func (w *window) pass(r *record) {
	if r.next == nil && r.ordered {
		delete(w.last, r.key)
	} else if r.next != nil && !r.next.started {
		w.ready = append(w.ready, r.next)
	}
}

func shift[T any](queue *[]*T) *T {
	first := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	return first
}
