//go:build unix

package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/adapters/nats"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
)

const (
	lease = 3 * time.Second
	name  = "chaos" // of the topic, the stream, the group and the scope
)

// plan is what a worker is told.
type plan struct {
	Dir, Broker, BrokerAddr, Store, Flaw string
	// StoreAddrs are the sentinel's or the nodes' addresses, or a database's URL.
	StoreAddrs []string
	// Proxies has the proxy in front of each Redis node.
	Proxies map[string]string
}

type silent struct{}

func (silent) Printf(context.Context, string, ...any) {}

func TestMain(m *testing.M) {
	redis.SetLogger(silent{})
	if stage.WorkerName() == "" {
		testkit.Main(m)
		return
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var p plan
	err := json.Unmarshal([]byte(os.Args[1]), &p)
	if err == nil {
		// It may start during a fault, as a real one may.
		for err = p.work(ctx); err != nil && ctxutil.Sleep(ctx, time.Second); {
			fmt.Fprintln(os.Stderr, stage.WorkerName(), "starts again after:", err)
			err = p.work(ctx)
		}
	}
}

func (p plan) open(ctx context.Context) (dedup.Store, error) {
	if p.Store == "postgres" {
		db, _, err := stage.Database(p.StoreAddrs[0])
		if err != nil {
			return nil, err
		}
		store, err := sqlstore.New(ctx, db, sqlstore.Config{})
		if err != nil || p.Flaw == "" {
			return store, err
		}
		return flawed{store, store, store, p.Flaw}, nil
	}
	options := &redis.UniversalOptions{Addrs: p.StoreAddrs, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, cmp.Or(p.Proxies[addr], addr))
	}}
	cfg := redisstore.Config{Replicas: 1}
	switch p.Store {
	case "sentinel":
		options.MasterName = "main"
	case "redis":
		cfg.Replicas = 0
	}
	store, err := redisstore.New(redis.NewUniversalClient(options), cfg)
	if err != nil || p.Flaw == "" {
		return store, err
	}
	return flawed{store, store, nil, p.Flaw}, nil
}

func (p plan) work(ctx context.Context) error {
	ledger, err := stage.OpenLedger(p.Dir)
	if err != nil {
		return err
	}
	note := func(ctx context.Context, kind, id string) {
		if err := ledger.Write(ctx, kind, id); err != nil {
			panic(err)
		}
	}
	store, err := p.open(ctx)
	if err != nil {
		return err
	}
	guard, err := middleware.New(store, middleware.Config{Scope: name, Lease: lease, Observer: func(e middleware.Event) {
		if e.Outcome == middleware.Handled && e.Kind == middleware.EventOutcome {
			note(ctx, marked, e.ID)
		}
	}})
	if err != nil {
		return err
	}
	idOf := func(payload []byte) (string, error) {
		note(ctx, delivered, string(payload))
		return string(payload), nil
	}
	handle := func(ctx context.Context) error {
		attempt := middleware.AttemptFrom(ctx)
		note(ctx, started+strconv.Itoa(attempt.Number), attempt.ID)
		kind, err := p.effect(ctx, attempt)
		note(ctx, kind, attempt.ID)
		return err
	}

	if p.Broker == "kafka" {
		group, err := sarama.NewConsumerGroup([]string{p.BrokerAddr}, name, stage.KafkaConfig())
		if err != nil {
			return err
		}
		defer group.Close()
		handler, _ := kafka.NewHandler(guard, func(ctx context.Context, _ *sarama.ConsumerMessage) error { return handle(ctx) }, kafka.Config{
			ID:          func(m *sarama.ConsumerMessage) (string, error) { return idOf(m.Value) },
			Concurrency: 8, MinBackoff: 20 * time.Millisecond, MaxBackoff: time.Second, Grace: 200 * time.Millisecond,
		})
		return kafka.Run(ctx, group, []string{name}, handler)
	}
	js, err := stage.JetStream(p.BrokerAddr)
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	consumer, err := js.Consumer(ctx, name, name)
	if err != nil {
		return err
	}
	return nats.Run(ctx, consumer, guard, func(ctx context.Context, _ jetstream.Msg) error { return handle(ctx) }, nats.Config{
		ID:          func(m jetstream.Msg) (string, error) { return idOf(m.Data()) },
		Concurrency: 16, MinBackoff: 20 * time.Millisecond, MaxBackoff: time.Second, Grace: 200 * time.Millisecond,
	})
}

// effect fails one first attempt in 50, and makes one in 2,000 outlast a lease.
// Otherwise it ignores its context, as the worst of handlers do.
func (p plan) effect(ctx context.Context, attempt middleware.Attempt) (kind string, _ error) {
	n, _ := strconv.Atoi(attempt.ID)
	if p.Store == "postgres" {
		tx, err := sqlstore.Tx(context.WithoutCancel(ctx))
		if err == nil {
			_, err = tx.Exec("INSERT INTO booked VALUES ($1)", attempt.ID)
		}
		if err != nil {
			return failed, err
		}
	}
	time.Sleep(3 * time.Millisecond)
	switch {
	case attempt.Number == 1 && n%50 == 7:
		return failed, errors.New("a planned failure")
	case attempt.Number == 1 && n%2000 == 1000:
		time.Sleep(lease * 5 / 4)
	}
	if ctx.Err() != nil {
		return outlived, nil
	}
	return succeeded, nil
}
