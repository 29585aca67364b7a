package driver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/schedule"
)

// call is a Request under way. It runs one handler at a time.
type call struct {
	Request
	number  int
	replies chan Reply
	cancel  context.CancelFunc
}

func start(number int, request Request, store dedup.Store) *call {
	ctx, cancel := context.WithCancel(context.Background())
	c := &call{Request: request, number: number, replies: make(chan Reply, 1), cancel: cancel}
	go func() {
		defer cancel()
		returned := Event{Kind: Returned}
		switch err := c.run(ctx, store, &returned); {
		case errors.Is(err, middleware.ErrBusy):
			returned.Err = "busy"
		case errors.Is(err, middleware.ErrFingerprint):
			returned.Err = "fingerprint"
		case err != nil:
			returned.Err = err.Error()
		}
		c.emit(returned)
	}()
	return c
}

func (c *call) emit(e Event) {
	e.Call = c.number
	emit(e)
}

// run calls the library, and puts the outcome and the result into returned.
func (c *call) run(ctx context.Context, store dedup.Store, returned *Event) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	// The long StoreTimeout allows for a busy machine.
	guard, err := middleware.New(store, middleware.Config{Scope: c.Scope, Lease: c.Lease, Wait: c.Wait, StoreTimeout: time.Minute})
	if err != nil {
		return err
	}
	var opts []middleware.Option
	if c.Payload != "" {
		opts = append(opts, middleware.WithFingerprint([]byte(c.Payload)))
	}
	withResult := func(ctx context.Context) (string, error) { return c.handle(ctx, time.Time{}) }
	withoutResult := func(ctx context.Context) error {
		_, err := withResult(ctx)
		return err
	}

	var outcome middleware.Outcome
	switch c.Op {
	case Do:
		outcome, err = guard.Do(ctx, c.ID, withoutResult, opts...)
	case DoValue:
		returned.Text, outcome, err = middleware.DoValue(ctx, guard, c.ID, withResult, opts...)
	case Once:
		outcome, err = schedule.Once(ctx, guard, c.ID, c.Tick, withoutResult)
	case Process:
		return c.process(ctx, guard, withoutResult)
	case Schedule:
		return c.schedule(ctx, guard)
	default:
		return fmt.Errorf("unknown op %q", c.Op)
	}
	returned.Outcome = outcome.String()
	return err
}

// handle is every handler's body. It reports the run and waits for the test's reply.
func (c *call) handle(ctx context.Context, tick time.Time) (string, error) {
	a := middleware.AttemptFrom(ctx)
	c.emit(Event{Kind: Running, Tick: tick, Attempt: Attempt{
		Number: a.Number, Failures: a.Failures, Takeovers: a.Takeovers, Interrupted: a.Interrupted,
	}})
	reply := <-c.replies
	if reply.SQL != "" {
		tx, err := sqlstore.Tx(ctx)
		if err == nil {
			_, err = tx.ExecContext(ctx, reply.SQL)
		}
		if err != nil {
			return "", err
		}
	}
	switch reply.Ending {
	case Fail:
		return "", errors.New(reply.Text)
	case Permanent:
		return "", middleware.Permanent(errors.New(reply.Text))
	case Later:
		return "", middleware.Later(errors.New(reply.Text), time.Millisecond)
	case Panic:
		panic(reply.Text)
	}
	return reply.Text, nil
}

// process settles a made-up Kafka record under the adapter's default id.
func (c *call) process(ctx context.Context, guard *middleware.Guard, handle func(context.Context) error) error {
	cfg := kafka.Config{
		MaxAttempts: c.MaxAttempts, MinBackoff: c.Backoff, MaxBackoff: c.Backoff,
		Observer: func(e adapters.Event) {
			if e.Kind == adapters.EventStuck {
				c.emit(Event{Kind: Stuck, Text: string(e.Reason)})
			}
		},
	}
	if c.DeadLetter {
		cfg.DeadLetter = func(_ context.Context, _ *sarama.ConsumerMessage, f adapters.Failure) error {
			c.emit(Event{Kind: DeadLettered, Text: f.Err.Error(), Attempt: Attempt{Number: f.Attempts, Interrupted: f.Interrupted}})
			return nil
		}
	}
	handler, err := kafka.NewHandler(guard, func(ctx context.Context, _ *sarama.ConsumerMessage) error { return handle(ctx) }, cfg)
	if err != nil {
		return err
	}
	return handler.Process(ctx, &sarama.ConsumerMessage{Topic: c.ID, Partition: 3, Offset: 42, Timestamp: time.UnixMilli(1_700_000_000_123)})
}

// schedule runs one job until the call is cancelled.
func (c *call) schedule(ctx context.Context, guard *middleware.Guard) error {
	scheduler, err := schedule.New(guard, schedule.Config{})
	if err != nil {
		return err
	}
	job := schedule.Job{
		Name: c.ID, Schedule: schedule.After(time.Hour), Backoff: c.Backoff, MaxAttempts: c.MaxAttempts,
		Run: func(ctx context.Context, tick schedule.Tick) error {
			_, err := c.handle(ctx, tick.Time)
			return err
		},
	}
	if c.Every > 0 {
		job.Schedule = schedule.Every(c.Every)
	}
	if err := scheduler.Add(job); err != nil {
		return err
	}
	return scheduler.Run(ctx)
}
