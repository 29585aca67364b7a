// Package redisstore remembers messages in Redis 7.0 or later, or Valkey: a
// single server, Sentinel or Cluster.
//
// A new message costs two plain commands and a duplicate one, and concurrent
// calls share pipelines. A Redis that forgets, through eviction, a restart
// without persistence or a failover without Config.Replicas, lets a message run
// again unannounced. It never causes one to be lost.
package redisstore

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/redisconn"
	"github.com/onceward/onceward/internal/watchdog"
	"github.com/onceward/onceward/lock"
)

var (
	//go:embed owned.lua
	ownedSource string
	ownedScript = redisconn.NewScript(ownedSource)
	//go:embed complete.lua
	completeSource string
	completeScript = redisconn.NewScript(completeSource)
)

// Config sets up a Store. The zero value works.
type Config struct {
	// Replicas is how many replicas must confirm each claim, renewal and mark,
	// so that a failover to one of them forgets nothing. It costs a round trip
	// to them for each pipeline, and with too few nothing new runs. Default 0.
	Replicas int
	// ReplicaTimeout is how long to wait for them. Keep it below the client's
	// ReadTimeout. Default 1 s.
	ReplicaTimeout time.Duration
	// Observer, if set, is told of each pipeline. It must not block.
	Observer func(lock.BackendEvent)
	// Logger gets warnings about the server's set-up. Default slog.Default().
	Logger *slog.Logger
}

// Store is a dedup.Store, and dedup.Marks for dedup.WithLock. It needs no Close.
type Store struct {
	client redis.UniversalClient
	pipe   *redisconn.Pipe
}

// New returns a Store on the client, which it never closes or changes.
//
// It takes up to 2 s to look at the server. It refuses an old version or a wrong
// password, and logs a warning for an eviction policy or for no answer.
func New(client redis.UniversalClient, cfg Config) (*Store, error) {
	pipe, err := redisconn.New(client, redisconn.Config{Replicas: cfg.Replicas, ReplicaTimeout: cfg.ReplicaTimeout, Observer: cfg.Observer})
	if err == nil {
		err = redisconn.Check(client, cmp.Or(cfg.Logger, slog.Default()))
	}
	if err != nil {
		return nil, wrap(err)
	}
	return &Store{client: client, pipe: pipe}, nil
}

// Claim implements dedup.Store.
func (s *Store) Claim(ctx context.Context, c dedup.Claim) (dedup.Answer, error) {
	key, first := keyOf(c.Key), dedup.Record{}.ClaimedBy(c)
	cmd := redis.NewStringCmd(ctx, "set", key, encode(first), "nx", "get", "px", ttl(first))
	err := s.pipe.Do(ctx, key, cmd, true)

	var found dedup.Record
	switch {
	case errors.Is(err, redis.Nil):
		return dedup.Answer{Verdict: dedup.Acquired, Lease: c.Lease, History: first.History}, nil
	case err == nil, errors.Is(err, redisconn.ErrUnconfirmed) && cmd.Err() == nil:
		found, err = decode(cmd.Val())
	case redis.IsOOMError(err):
		found, _, err = s.read(ctx, key)
	case redis.HasErrorPrefix(err, "syntax error"):
		err = redisconn.ErrTooOld
	}
	if err != nil {
		return dedup.Answer{}, wrap(err)
	}
	if found.State == dedup.Done {
		return dedup.Answer{Verdict: dedup.Duplicate, Kept: found.Kept}, nil
	}
	return s.takeOver(ctx, key, c, found)
}

// takeOver replaces a record that is released, has run out, or is the owner's.
// The owner's is written again, so that replicas have a write to confirm.
func (s *Store) takeOver(ctx context.Context, key string, c dedup.Claim, found dedup.Record) (dedup.Answer, error) {
	highest := int64(anyTTL)
	foreign := found.State == dedup.Running && found.Owner != c.Owner
	backoffApplies := found.State == dedup.Released && c.RespectBackoff
	if foreign || backoffApplies {
		// A lease or a backoff has run out once only the retention is left of the TTL.
		highest = watchdog.Millis(found.Retention)
	}
	next := found.ClaimedBy(c)
	swapped, err := s.swap(ctx, key, found.Version, next, highest)
	if err != nil {
		return dedup.Answer{}, wrap(err)
	}
	if !swapped && backoffApplies {
		return s.backoffLeft(ctx, c.Key)
	} else if !swapped {
		return dedup.Answer{Verdict: dedup.Busy}, nil
	}
	return dedup.Answer{Verdict: dedup.Acquired, Lease: c.Lease, History: next.History, TookOver: foreign}, nil
}

// backoffLeft answers a claim that could not replace a released record.
func (s *Store) backoffLeft(ctx context.Context, key dedup.Key) (dedup.Answer, error) {
	r, err := s.Load(ctx, key)
	if err != nil {
		return dedup.Answer{}, err
	}
	if r.State == dedup.Released && r.Lease > 0 {
		return dedup.Answer{Verdict: dedup.Busy, Backoff: r.Lease, History: r.History}, nil
	}
	return dedup.Answer{Verdict: dedup.Busy}, nil
}

// Renew implements dedup.Store.
func (s *Store) Renew(ctx context.Context, c dedup.Claim) (dedup.Renewal, error) {
	length := ttl(dedup.Record{Lease: c.Lease, Retention: c.Retention})
	ours, err := s.pipe.Int(ctx, ownedScript, true, []string{keyOf(c.Key)}, ownerPrefix(c.Owner), length)
	if err == nil && ours == 0 {
		err = lock.ErrLeaseLost
	}
	return dedup.Renewal{Lease: c.Lease}, wrap(err)
}

// Complete implements dedup.Store.
func (s *Store) Complete(ctx context.Context, c dedup.Completion) error {
	key, done := keyOf(c.Key), c.Record()
	value := encode(done)
	if value == plainDone {
		cmd := redis.NewStatusCmd(ctx, "set", key, plainDone, "px", ttl(done))
		err := s.pipe.Do(ctx, key, cmd, true)
		if err == nil && cmd.Val() != "OK" {
			err = errors.New("the client returned neither a reply nor an error: check its hooks")
		}
		if err == nil || !redis.IsOOMError(err) {
			return wrap(err)
		}
	}
	_, err := s.pipe.Int(ctx, completeScript, true, []string{key}, value, ttl(done))
	return wrap(err)
}

// Release implements dedup.Store.
func (s *Store) Release(ctx context.Context, r dedup.Release) error {
	released := r.Record()
	_, err := s.pipe.Int(ctx, ownedScript, false, []string{keyOf(r.Key)}, ownerPrefix(r.Owner), ttl(released), encode(released))
	return wrap(err)
}

func ttl(r dedup.Record) int64 {
	return watchdog.Millis(r.Lease) + watchdog.Millis(r.Retention)
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("redisstore: %w", err)
}
