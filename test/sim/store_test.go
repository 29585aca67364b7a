package sim

import (
	"context"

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
	for _, r := range w.records {
		s.messages[r.id] = r.message
	}
	return s
}

// request is one call to the store.
type request struct {
	op    string
	claim dedup.Claim
	// execute runs on the server, alone. It may return events of its own.
	execute func(ctx context.Context, s *store) ([]event, error)
}

// serve executes a request, unless its sender is gone.
func (s *store) serve(from *instance, req request) error {
	err := errGone
	from.world.ledger.atomically(from, func() (events []event) {
		before := s.load(req.claim.Key)
		events, err = req.execute(context.Background(), s)
		if after := s.load(req.claim.Key); after.Version != before.Version && req.op != "Renew" {
			events = append(events, event{
				what: stored, message: s.messages[req.claim.ID],
				op: req.op, owner: req.claim.Owner, before: before, after: after,
			})
		}
		return events
	})
	return err
}

func (s *store) load(key dedup.Key) dedup.Record {
	record, _ := s.memory.Load(context.Background(), key) // It fails only with its context.
	return record
}
