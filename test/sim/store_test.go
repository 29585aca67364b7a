package sim

import (
	"context"
	"slices"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/memstore"
)

// store is the server that all instances share: a memstore whose changes go into
// the ledger.
type store struct {
	dedup.Store // memory, unless the scenario has a defect
	memory      *memstore.Store
	messages    map[string]*message // by id
}

func newStore(w *world) *store {
	s := &store{memory: memstore.New(), messages: map[string]*message{}}
	s.Store = s.memory
	if wrap := w.defects.store; wrap != nil {
		s.Store = wrap(s.memory)
	}
	for _, r := range slices.Concat(w.records, w.ticks) {
		s.messages[r.id] = r.message
	}
	return s
}

// request is one call to the store.
type request struct {
	op     string
	claim  dedup.Claim
	others []dedup.Claim // the rest of a batch's commit
	// execute runs on the server, alone. It may return events of its own.
	execute func(ctx context.Context, s *store) ([]event, error)
}

// serve executes a request, unless its sender is gone.
func (s *store) serve(from *instance, req request) error {
	err := errGone
	from.world.ledger.atomically(from, func() (events []event) {
		claims := append([]dedup.Claim{req.claim}, req.others...)
		before := make([]dedup.Record, len(claims))
		for i, c := range claims {
			before[i] = s.load(c.Key)
		}
		events, err = req.execute(context.Background(), s)
		for i, c := range claims {
			if after := s.load(c.Key); after.Version != before[i].Version && req.op != "Renew" {
				events = append(events, event{what: stored, message: s.messages[c.ID], op: req.op, owner: c.Owner, before: before[i], after: after})
			}
		}
		return append(events, from.world.job.changed(req)...)
	})
	return err
}

func (s *store) load(key dedup.Key) dedup.Record {
	record, _ := s.memory.Load(context.Background(), key) // It fails only with its context.
	return record
}
