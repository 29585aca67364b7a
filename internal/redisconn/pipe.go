// Package redisconn is how the Redis store and the Redis locks talk to the server:
// shared pipelines, replica confirmation, scripts and server checks.
package redisconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/check"
	"github.com/onceward/onceward/lock"
)

// ErrUnconfirmed says that a command ran on the primary, so that its reply can
// be read, and that too few replicas confirmed it.
var ErrUnconfirmed = errors.New("too few replicas confirmed the write")

// Config is the part of a store's or a backend's Config that a Pipe needs.
type Config struct {
	Replicas       int
	ReplicaTimeout time.Duration
	Observer       func(lock.BackendEvent)
}

// Pipe sends the commands of concurrent callers in shared pipelines.
//
// go-redis ignores a cancelled context during socket I/O, so the I/O happens on
// goroutines of the Pipe's, and callers are free to leave. Its own
// AutoPipeline is shared with the client's other users, has no bound, and
// cannot carry WAIT.
type Pipe struct {
	client  redis.UniversalClient
	cluster *redis.ClusterClient // nil unless client is one
	cfg     Config
	single  batcher

	// A Cluster has a batcher for each primary, so that one which hangs does not
	// hold up the renewals on the others.
	batchers sync.Map // address -> *batcher
}

// New returns a Pipe. It does not contact the server.
func New(client redis.UniversalClient, cfg Config) (*Pipe, error) {
	if v := reflect.ValueOf(client); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("the client is nil: pass one, such as redis.NewClient's")
	}
	if cfg.Replicas < 0 {
		return nil, fmt.Errorf("the number of Replicas is %d: give 0 or more", cfg.Replicas)
	}
	cfg.ReplicaTimeout = cmp.Or(cfg.ReplicaTimeout, time.Second)
	if err := check.Between("ReplicaTimeout", cfg.ReplicaTimeout, time.Millisecond, time.Minute); err != nil {
		return nil, err
	}
	p := &Pipe{client: client, cfg: cfg}
	p.single.pipe = p
	switch c := client.(type) {
	case *redis.ClusterClient:
		p.cluster = c
	case *redis.Client:
	default:
		if cfg.Replicas > 0 {
			return nil, fmt.Errorf("a %T cannot wait for Replicas: use a *redis.Client or a *redis.ClusterClient", client)
		}
	}
	return p, nil
}

// Do sends cmd, which works on key, and waits for its reply or the end of ctx.
// With confirm, Config.Replicas must acknowledge it.
//
// cmd may be read after nil, redis.Nil or ErrUnconfirmed. After any other error
// it may be in use still, and may yet be executed.
func (p *Pipe) Do(ctx context.Context, key string, cmd redis.Cmder, confirm bool) error {
	q := &p.single
	if p.cluster != nil {
		primary, err := p.cluster.MasterForKey(ctx, key)
		if err != nil {
			return err
		}
		addr := primary.Options().Addr
		known, ok := p.batchers.Load(addr)
		if !ok {
			known, _ = p.batchers.LoadOrStore(addr, &batcher{pipe: p})
		}
		q = known.(*batcher)
	}
	return q.do(&op{ctx: ctx, key: key, cmd: cmd, confirm: confirm && p.cfg.Replicas > 0})
}

// Script is a Lua script and its hash.
type Script struct {
	source, hash string
}

// NewScript prepares a script.
func NewScript(source string) Script {
	return Script{source: source, hash: redis.NewScript(source).Hash()}
}

// Run is Do for a script. The reply is nil if it may not be read.
func (p *Pipe) Run(ctx context.Context, script Script, confirm bool, keys []string, args ...any) (*redis.Cmd, error) {
	run := func(verb, body string) (*redis.Cmd, error) {
		all := append(make([]any, 0, 3+len(keys)+len(args)), verb, body, len(keys))
		for _, key := range keys {
			all = append(all, key)
		}
		cmd := redis.NewCmd(ctx, append(all, args...)...)
		cmd.SetFirstKeyPos(3)
		err := p.Do(ctx, keys[0], cmd, confirm)
		if err != nil && !errors.Is(err, ErrUnconfirmed) {
			return nil, err
		}
		return cmd, err
	}
	cmd, err := run("evalsha", script.hash)
	if err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
		return run("eval", script.source)
	}
	return cmd, err
}

// Int is Run for a script that returns an integer. The integer is also valid
// along with ErrUnconfirmed.
func (p *Pipe) Int(ctx context.Context, script Script, confirm bool, keys []string, args ...any) (int64, error) {
	cmd, err := p.Run(ctx, script, confirm, keys, args...)
	if cmd == nil {
		return 0, err
	}
	n, bad := cmd.Int64()
	return n, cmp.Or(bad, err)
}

// Each calls fn for all keys of a page at once, so that the calls share
// pipelines. It returns the results in order, and the first error.
func Each[T any](keys []string, fn func(key string) (T, error)) ([]T, error) {
	results, errs := make([]T, len(keys)), make([]error, len(keys))
	var wg sync.WaitGroup
	for i, key := range keys {
		wg.Go(func() { results[i], errs[i] = fn(key) })
	}
	wg.Wait()
	return results, cmp.Or(errs...)
}
