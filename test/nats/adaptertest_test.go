package nats_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/adaptertest"
	"github.com/onceward/onceward/adapters/nats"
)

func TestTheAdapterSuite(t *testing.T) {
	r := newRig(t, jetstream.ConsumerConfig{})
	var streams atomic.Int32
	adaptertest.Run(t, func(t *testing.T) adaptertest.Queue {
		name := "q" + strconv.Itoa(int(streams.Add(1)))
		stream, err := r.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: name})
		require.NoError(t, err)
		_, err = stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "C"})
		require.NoError(t, err)
		return adaptertest.Queue{
			Publish: func(ctx context.Context, id string) error {
				_, err := r.js.PublishMsg(ctx, &natsgo.Msg{Subject: name, Data: []byte(id), Header: natsgo.Header{"id": {id}}})
				return err
			},
			Consume: func(ctx context.Context, s adaptertest.Setup) error {
				consumer, err := r.js.Consumer(context.WithoutCancel(ctx), name, "C")
				if err != nil {
					return err
				}
				cfg := nats.Config{
					ID: nats.Header("id"), Concurrency: s.Concurrency, MaxAttempts: s.MaxAttempts,
					MinBackoff: s.MinBackoff, MaxBackoff: s.MaxBackoff, Grace: s.Grace, Observer: s.Observer, Logger: s.Logger,
				}
				if s.DeadLetter != nil {
					cfg.DeadLetter = func(ctx context.Context, _ jetstream.Msg, f adapters.Failure) error { return s.DeadLetter(ctx, f) }
				}
				return nats.Run(ctx, consumer, s.Guard, func(ctx context.Context, m jetstream.Msg) error { return s.Handle(ctx, string(m.Data())) }, cfg)
			},
			// NumPending will not do: the server raises it only after it has confirmed a message.
			Unacknowledged: func(ctx context.Context) (int, error) {
				consumer, err := r.js.Consumer(ctx, name, "C")
				if err != nil {
					return 0, err
				}
				stored, err := r.js.Stream(ctx, name)
				if err != nil {
					return 0, err
				}
				info := consumer.CachedInfo()
				return info.NumAckPending + int(stored.CachedInfo().State.LastSeq-info.Delivered.Stream), nil
			},
		}
	})
}
