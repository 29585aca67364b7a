package testserver

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// redisServer lets scripts/test-versions choose Valkey, or another Redis.
func redisServer(t testing.TB) string {
	t.Helper()
	return Program(t, cmp.Or(os.Getenv("ONCEWARD_REDIS_SERVER"), "redis-server"))
}

// Redis starts redis-server without persistence, with further arguments.
func Redis(t testing.TB, args ...string) *Server {
	t.Helper()
	program, s := redisServer(t), newServer(t)
	args = append([]string{"--bind", "127.0.0.1", "--port", s.Port(), "--save", "", "--repl-diskless-sync-delay", "0"}, args...)
	s.command = func() *exec.Cmd { return exec.Command(program, args...) }
	s.ready = s.listens
	s.Start()
	return s
}

// RedisClient returns a client with default settings, closed with the test.
func RedisClient(t testing.TB, addr string) *redis.Client {
	return closing(t, redis.NewClient(&redis.Options{Addr: addr}))
}

func closing[C interface{ Close() error }](t testing.TB, c C) C {
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// RedisReplica starts a replica and waits until it confirms writes.
func RedisReplica(t testing.TB, primary *Server) *Server {
	t.Helper()
	replica := Redis(t, "--replicaof", "127.0.0.1", primary.Port())
	AwaitReplica(t, primary)
	return replica
}

// AwaitReplica waits until a replica of the primary confirms writes.
func AwaitReplica(t testing.TB, primary *Server) {
	t.Helper()
	client := RedisClient(t, primary.Addr)
	await(t, "a replica", func() bool { return ReplicaConfirms(client) })
}

// ReplicaConfirms reports whether a replica of the client's server confirms a write now.
func ReplicaConfirms(client *redis.Client) bool {
	pipe := client.Pipeline()
	pipe.Publish(context.Background(), "ready", "")
	confirmed := pipe.Do(context.Background(), "wait", 1, 100)
	_, _ = pipe.Exec(context.Background())
	n, _ := confirmed.Int()
	return n >= 1
}

// Sentinel is a primary named "main", its replica, and one sentinel.
type Sentinel struct {
	Primary, Replica *Server
	Addr             string
}

// RedisSentinel starts a Sentinel that fails over after a second of silence.
func RedisSentinel(t testing.TB) *Sentinel {
	t.Helper()
	primary := Redis(t)
	replica := RedisReplica(t, primary)
	program, s := redisServer(t), newServer(t)
	conf := s.write("sentinel.conf", fmt.Sprintf(`bind 127.0.0.1
port %s
sentinel monitor main 127.0.0.1 %s 1
sentinel down-after-milliseconds main 1000
sentinel failover-timeout main 3000
`, s.Port(), primary.Port()))
	s.command = func() *exec.Cmd { return exec.Command(program, conf, "--sentinel") }
	s.ready = s.listens
	s.Start()
	client := closing(t, redis.NewSentinelClient(&redis.Options{Addr: s.Addr}))
	await(t, "the sentinel to see the replica", func() bool {
		replicas := client.Replicas(context.Background(), "main").Val()
		return len(replicas) == 1 && replicas[0]["master-link-status"] == "ok"
	})
	return &Sentinel{Primary: primary, Replica: replica, Addr: s.Addr}
}

// Client returns a client that follows failovers.
func (s *Sentinel) Client(t testing.TB) *redis.Client {
	return closing(t, redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{s.Addr}}))
}

// Cluster is a Redis Cluster. Replicas[i], if there are any, follows Primaries[i].
type Cluster struct {
	Primaries, Replicas []*Server
}

// RedisCluster starts three primaries, and if asked a replica of each.
func RedisCluster(t testing.TB, withReplicas bool) *Cluster {
	t.Helper()
	ctx, c, size := context.Background(), &Cluster{}, 3
	if withReplicas {
		size = 6
	}
	var nodes []*redis.Client
	for i := range size {
		bus := portOf(FreeAddr(t))
		s := Redis(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "3000",
			"--cluster-replica-validity-factor", "0", "--repl-ping-replica-period", "1")
		node := RedisClient(t, s.Addr)
		require.NoError(t, node.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		if i < 3 {
			c.Primaries = append(c.Primaries, s)
			require.NoError(t, node.ClusterAddSlotsRange(ctx, i*16384/3, (i+1)*16384/3-1).Err())
		} else {
			c.Replicas = append(c.Replicas, s)
		}
		for _, earlier := range nodes {
			require.NoError(t, earlier.Do(ctx, "cluster", "meet", "127.0.0.1", s.Port(), bus).Err())
		}
		nodes = append(nodes, node)
	}
	for i := range c.Replicas {
		id := nodes[i].ClusterMyID(ctx).Val()
		await(t, "a replica to join", func() bool { return nodes[3+i].ClusterReplicate(ctx, id).Err() == nil })
	}
	for _, node := range nodes {
		await(t, "the cluster", func() bool {
			listed := 0
			for _, slots := range node.ClusterSlots(ctx).Val() { //nolint:staticcheck // It is what the client routes by.
				listed += len(slots.Nodes)
			}
			return listed == size && strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok")
		})
	}
	for i := range c.Replicas {
		AwaitReplica(t, c.Primaries[i])
	}
	return c
}

// Addrs returns the addresses of the first primaries.
func (c *Cluster) Addrs() []string {
	return []string{c.Primaries[0].Addr, c.Primaries[1].Addr, c.Primaries[2].Addr}
}

// Client returns a client with default settings.
func (c *Cluster) Client(t testing.TB) *redis.ClusterClient {
	return closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs()}))
}
