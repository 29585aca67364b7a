// Package delivery gives a consumer of any broker what the Kafka and NATS adapters have:
// retries with backoff, dead letters, a breaker, and a list of what is stuck. You receive
// and acknowledge the messages. Package adaptertest checks the result.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/internal/policy"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/middleware"
)

// maxPosition leaves room for the prefixes under which a position is stored as an id.
const maxPosition = 1000

// Config sets up a Handler. M is the broker's message. Only Position is required.
type Config[M any] struct {
	// Position returns the broker's own name for a message, of 1 to 1,000 bytes. It must be
	// the same for each delivery, and never be given to another message. Logs and Stuck show it.
	Position func(M) string
	// ID says which messages are copies of each other. The default, Position, stops
	// redeliveries. To stop a producer's repeats too, read an id that the producer chose.
	ID adapters.IDFunc[M]
	// Fingerprint, if set, returns the bytes that all copies of an id must share. A message
	// that differs from one that succeeded or was interrupted is a permanent failure.
	Fingerprint func(M) []byte
	// Concurrency is how many handlers run at once, however many calls of Process are under
	// way. A message that waits does not count. Default 1.
	Concurrency int
	// MaxAttempts is how many runs may fail through the message's own fault before it is
	// dead-lettered. It needs a DeadLetter. Default 10.
	MaxAttempts int
	// MinBackoff is the pause after a first failure. It doubles up to MaxBackoff, less up
	// to half for jitter. Defaults 200 ms and 1 min.
	MinBackoff, MaxBackoff time.Duration
	// BreakAfter turns the breaker on, as in [adapters.KafkaConfig]. Default 0: no breaker.
	BreakAfter int
	// DeadLetter takes the messages that cannot be handled. Without it a permanent failure
	// is held and any other is retried for ever.
	DeadLetter adapters.DeadLetterFunc[M]
	// Grace is how long a running handler gets after the context of Process has ended,
	// before it is cancelled. Default 10 s.
	Grace time.Duration
	// Observer, if set, is told what happens. It is called concurrently, and must neither
	// block nor call Stuck.
	Observer func(adapters.Event)
	// Logger gets stuck messages and dead letters. Default slog.Default().
	Logger *slog.Logger
}

// Handler settles messages. It is safe for concurrent use, and needs no Close.
type Handler[M any] struct {
	policy  *policy.Policy[M]
	workers policy.Workers
}

// NewHandler returns a Handler that runs handle once for each id. An error from handle, or
// a panic, is retried in place. See middleware.Permanent and Later.
func NewHandler[M any](guard *middleware.Guard, handle func(context.Context, M) error, cfg Config[M]) (*Handler[M], error) {
	if cfg.Position == nil {
		return nil, errors.New("delivery: Config.Position is nil: return the id that the broker gives a message")
	}
	if cfg.ID == nil {
		cfg.ID = func(m M) (string, error) { return cfg.Position(m), nil }
	}
	p, err := policy.New(policy.Config[M]{
		Guard: guard, Handle: handle, Position: cfg.Position, Place: cfg.Position,
		ID: cfg.ID, Fingerprint: cfg.Fingerprint, DeadLetter: cfg.DeadLetter,
		Concurrency: cfg.Concurrency, MaxAttempts: cfg.MaxAttempts, BreakAfter: cfg.BreakAfter,
		MinBackoff: cfg.MinBackoff, MaxBackoff: cfg.MaxBackoff, Grace: cfg.Grace,
		Observer: cfg.Observer, Logger: cfg.Logger,
	})
	if err != nil {
		return nil, fmt.Errorf("delivery: %w", err)
	}
	return &Handler[M]{policy: p, workers: make(policy.Workers, p.Concurrency)}, nil
}

// Process blocks until the message has succeeded, here or elsewhere, or has been
// dead-lettered or skipped. It then returns nil: acknowledge the message.
//
// After an error, leave the message to the broker. Either ctx has ended and a running
// handler has had its Grace, or the error wraps lock.ErrInvalid: the store refuses its
// settings or Position its contract, so stop consuming.
//
// A message can wait for as long as an outage lasts, or until an operator acts. So call
// Process on a goroutine for each message, bound those by the broker's prefetch, and keep
// the delivery alive meanwhile. For strict order, call it for one message at a time.
func (h *Handler[M]) Process(ctx context.Context, m M) error {
	if n := len(h.policy.Position(m)); n == 0 || n > maxPosition {
		return fmt.Errorf("delivery: %w: Config.Position has returned %d bytes: return 1 to %d", lock.ErrInvalid, n, maxPosition)
	}
	if err := h.policy.Process(ctx, m, h.workers); err != nil {
		return fmt.Errorf("delivery: %w", err)
	}
	return nil
}

// Stuck returns the messages that could not be settled at once, oldest first.
func (h *Handler[M]) Stuck() []adapters.Stuck { return h.policy.Stuck() }
