// Package nats runs a guarded handler on a JetStream consumer. A message is
// acknowledged only when it has succeeded, here or elsewhere, or has been
// dead-lettered.
package nats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/internal/delivery"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/middleware"
)

// serverTimeout bounds one request to the server.
const serverTimeout = 5 * time.Second

// Handler settles the messages of one consumer. It is safe for concurrent use.
type Handler struct {
	consumer jetstream.Consumer
	settings jetstream.ConsumerConfig // as the server has them
	policy   *delivery.Policy[jetstream.Msg]
	workers  chan struct{} // holds a value for each message that is being claimed or handled
}

// NewHandler returns a Handler that runs handle once for each id. It reads the
// consumer's settings from the server, and refuses those that could lose a message.
//
// Leave acknowledging to the Handler. Inside handle, Ack does nothing, Nak counts
// as a failure, NakWithDelay as middleware.Later and Term as middleware.Permanent.
func NewHandler(ctx context.Context, consumer jetstream.Consumer, guard *middleware.Guard, handle func(context.Context, jetstream.Msg) error, cfg Config) (*Handler, error) {
	if consumer == nil {
		return nil, errors.New("nats: the consumer is nil: pass one, such as CreateOrUpdateConsumer's")
	}
	if cfg.ID == nil {
		cfg.ID = DefaultID()
	}
	policy, err := delivery.New(delivery.Config[jetstream.Msg]{
		Guard: guard, Handle: heeding(handle), Position: position, Place: place,
		ID: cfg.ID, Fingerprint: cfg.Fingerprint, DeadLetter: cfg.DeadLetter,
		Concurrency: cfg.Concurrency, MaxPending: cfg.MaxPending, MaxAttempts: cfg.MaxAttempts,
		MinBackoff: cfg.MinBackoff, MaxBackoff: cfg.MaxBackoff, Grace: cfg.Grace,
		Observer: cfg.Observer, Logger: cfg.Logger,
	})
	if err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	h := &Handler{consumer: consumer, policy: policy, workers: make(chan struct{}, policy.Concurrency)}
	info, err := h.info(ctx)
	if err != nil {
		return nil, fmt.Errorf("nats: reading the consumer's settings: %w", err)
	}
	if err := cfg.suits(info.Config); err != nil {
		return nil, fmt.Errorf("nats: consumer %q: %w", info.Name, err)
	}
	h.settings = info.Config
	return h, nil
}

func (h *Handler) info(ctx context.Context) (*jetstream.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	return h.consumer.Info(ctx)
}

// Process takes one message of the Handler's consumer, from a loop of your own.
// It blocks while the message waits or is held, and answers the server itself.
//
// Nil says that the server has confirmed the Ack. After an error the message
// will be delivered again, and there is nothing for the caller to do.
func (h *Handler) Process(ctx context.Context, m jetstream.Msg) error {
	work, cancel := ctxutil.Graceful(ctx, h.policy.Grace)
	defer cancel()
	if err := h.settle(ctx, work, m, func() {}); err != nil {
		return fmt.Errorf("nats: %w", err)
	}
	ackCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), serverTimeout)
	defer cancel()
	if err := m.DoubleAck(ackCtx); err != nil {
		return fmt.Errorf("nats: %s is settled, but the Ack was not confirmed: %w", position(m), err)
	}
	return nil
}

// Stuck returns the messages that could not be settled at once, oldest first.
func (h *Handler) Stuck() []adapters.Stuck { return h.policy.Stuck() }

// settle returns nil if m is to be acknowledged. Otherwise it has given m back.
// It calls aside whenever m stops needing a worker.
func (h *Handler) settle(ctx, work context.Context, m jetstream.Msg, aside func()) error {
	if m == nil {
		return errors.New("the message is nil")
	}
	meta, err := m.Metadata()
	if err != nil {
		return fmt.Errorf("it is no JetStream message: %w", err)
	}
	stopBeating := h.beat(m)
	defer stopBeating()
	job := h.policy.NewJob(&message{Msg: m})
	job.Last = h.settings.MaxDeliver > 0 && meta.NumDelivered >= uint64(h.settings.MaxDeliver)

	var handedOn bool
	if h.policy.Concurrency > 1 { // The worker goes on while the mark is on its way.
		job.Succeeded = func() {
			handedOn = true
			<-h.workers
			aside()
		}
	}

	for h.takeWorker(ctx) {
		handedOn = false
		step := job.Try(work)
		if !handedOn {
			<-h.workers
		}
		if step.Settled() {
			return nil
		}
		if ran := step.Reason == adapters.Failing || step.Reason == adapters.Postponed; ran && !job.Last && work.Err() == nil {
			stopBeating() // InProgress would restart the delay.
			job.Linger(step.Delay + h.settings.AckWait)
			_ = m.NakWithDelay(step.Delay) // If this is lost, AckWait does the same.
			return fmt.Errorf("%s will be delivered again: %w", position(m), step.Err)
		}
		aside()
		ctxutil.Sleep(ctx, step.Delay)
	}

	stopBeating()
	job.Close()
	if job.Last {
		h.policy.Logger.Error("onceward: stopping during a message's last delivery; the server will not deliver it again",
			"position", position(m), "remedy", "publish it again, and set the consumer's MaxDeliver to -1")
	} else {
		_ = m.Nak()
	}
	return fmt.Errorf("%s is not settled: %w", position(m), ctx.Err())
}

func (h *Handler) takeWorker(ctx context.Context) bool {
	select {
	case h.workers <- struct{}{}:
		if ctx.Err() == nil {
			return true
		}
		<-h.workers
	case <-ctx.Done():
	}
	return false
}

// beat sends InProgress three times in each AckWait, so that neither waiting nor
// a long handler uses up a delivery.
func (h *Handler) beat(m jetstream.Msg) (stop func()) {
	every := h.settings.AckWait
	if len(h.settings.BackOff) > 0 {
		every = slices.Min(h.settings.BackOff)
	}
	every = max(every/3, time.Millisecond)
	var (
		mu    sync.Mutex // orders the last beat before what follows stop
		timer *time.Timer
	)
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(every, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			_ = m.InProgress() // If the server misses it, the guard stops the copy.
			timer.Reset(every)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			timer.Stop()
			timer = nil
		}
	}
}
