//go:build unix

package chaos

import (
	"context"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/examples/stage/proc"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/test/faultproxy"
	"github.com/onceward/onceward/test/testdb"
	"github.com/onceward/onceward/test/testserver"
)

var (
	seed = flag.Uint64("chaos.seed", 1, "chooses the faults and their timing")
	long = flag.Bool("chaos.long", false, "run over 1,000,000 deliveries and 200 faults")
)

// world is one broker, one store, and the workers between them.
type world struct {
	*testing.T
	plan
	random  *rand.Rand
	ledger  *stage.Ledger
	queue   stage.Queue
	db      *sql.DB
	proxies []*faultproxy.Proxy
	faults  map[string]func()

	workers        map[string]*proc.Process
	workersStarted int
	ids            []string
	log            []string // of the faults
}

func newWorld(t *testing.T, broker, store, flaw string) *world {
	w := &world{
		T: t, plan: plan{Dir: t.TempDir(), Broker: broker, Store: store, Flaw: flaw, Proxies: map[string]string{}},
		random: rand.New(rand.NewPCG(*seed, uint64(crc32.ChecksumIEEE([]byte(broker+store))))), workers: map[string]*proc.Process{},
	}
	w.faults = w.commonFaults()
	var err error
	w.ledger, err = stage.OpenLedger(w.Dir)
	require.NoError(t, err)
	w.startStore()
	if broker == "kafka" {
		server := testserver.Kafka(t)
		w.BrokerAddr, w.faults["broker restart"] = server.Addr, func() { server.Kill(); server.Start() }
		w.queue, err = stage.NewTopic(server.Addr, name)
	} else {
		server := testserver.NATS(t)
		w.BrokerAddr, w.faults["broker restart"] = server.Addr, server.Restart
		w.queue, err = stage.NewStream(t.Context(), server.Addr, name)
	}
	require.NoError(t, err)
	t.Cleanup(w.queue.Delete)
	for range 3 {
		w.startWorker()
	}
	return w
}

func (w *world) proxy(addr string) string {
	w.proxies = append(w.proxies, faultproxy.New(w, addr))
	w.Proxies[addr] = w.proxies[len(w.proxies)-1].Addr
	return w.Proxies[addr]
}

func (w *world) startStore() {
	switch w.Store {
	case "postgres":
		server := testdb.Start(w, "postgres")
		w.db, w.StoreAddrs = server.Open(w), []string{server.Via(w.proxy(server.Addr)).URL}
		require.NoError(w, sqlstore.Migrate(w.Context(), w.db))
		testdb.Exec(w, w.db, "CREATE TABLE booked (id text)")
	case "redis":
		w.StoreAddrs = []string{testserver.Redis(w).Addr}
	case "sentinel":
		s := testserver.RedisSentinel(w)
		w.StoreAddrs = []string{s.Addr}
		w.redisFaults(pair{s.Primary, s.Replica})
	case "cluster":
		c := testserver.RedisCluster(w, true)
		w.StoreAddrs = c.Addrs()
		w.redisFaults(pair{c.Primaries[0], c.Replicas[0]}, pair{c.Primaries[1], c.Replicas[1]}, pair{c.Primaries[2], c.Replicas[2]})
	}
}

func (w *world) startWorker() {
	encoded, err := json.Marshal(w.plan)
	require.NoError(w, err)
	w.workersStarted++
	name := fmt.Sprint("w", w.workersStarted)
	p, err := stage.Start(name, string(encoded))
	require.NoError(w, err)
	w.Cleanup(p.Kill)
	w.workers[name] = p
}

func (w *world) someWorker() (string, *proc.Process) {
	name := slices.Sorted(maps.Keys(w.workers))[w.random.IntN(len(w.workers))]
	return name, w.workers[name]
}

// publish sends n new ids in 2n messages: each once, and copies of random ones.
func (w *world) publish(n int) {
	var payloads [][]byte
	random := rand.New(rand.NewPCG(*seed, uint64(len(w.ids))))
	for range n {
		w.ids = append(w.ids, strconv.Itoa(len(w.ids)))
		back := random.IntN(min(len(w.ids), []int{3, len(w.ids)}[random.IntN(2)]))
		payloads = append(payloads, []byte(w.ids[len(w.ids)-1]), []byte(w.ids[len(w.ids)-1-back]))
	}
	testkit.Until(w, "the broker takes them", func() bool {
		ctx, cancel := context.WithTimeout(w.Context(), 20*time.Second)
		defer cancel()
		return w.queue.Publish(ctx, payloads) == nil
	})
}

func (w *world) entries() []stage.Entry {
	entries, err := w.ledger.Entries()
	require.NoError(w, err)
	return entries
}

// injectFault brings a fault once the workers are at work. Half of the ids come before
// it, and the rest during its first two seconds.
func (w *world) injectFault(fault string, ids int) {
	seen := len(w.entries())
	w.publish(ids / 2)
	var trickle sync.WaitGroup
	defer trickle.Wait()
	trickle.Go(func() {
		for range 50 {
			w.publish(ids / 100)
			time.Sleep(40 * time.Millisecond)
		}
	})
	testkit.Until(w, "the workers are at work", func() bool { return stage.Count(w.entries()[seen:], succeeded).Runs >= ids/20 })
	w.log = append(w.log, fmt.Sprintf("%s at entry %d", fault, len(w.entries())))
	w.faults[fault]()
}

// finish waits for the broker's backlog to go, and checks the ledger.
func (w *world) finish() verdict {
	for backlog := math.MaxInt; backlog > 0; {
		testkit.Until(w, fmt.Sprintf("the backlog falls below %d (seed %d, faults %q)", backlog, *seed, w.log), func() bool {
			time.Sleep(100 * time.Millisecond)
			n, err := w.queue.Backlog(w.Context())
			falls := err == nil && n < backlog
			if falls {
				backlog = n
			}
			return falls
		})
	}
	for name, p := range w.workers {
		w.stopWorker(name, p)
	}
	var booked map[string]int
	if w.db != nil {
		booked = map[string]int{}
		rows, err := w.db.Query("SELECT id FROM booked")
		require.NoError(w, err)
		defer rows.Close()
		for rows.Next() {
			var id string
			require.NoError(w, rows.Scan(&id))
			booked[id]++
		}
		require.NoError(w, rows.Err())
	}
	return check(w.ids, w.entries(), booked)
}

// stopWorker stops a worker in good order. A data race in it shows in its exit code.
func (w *world) stopWorker(name string, p *proc.Process) {
	_ = syscall.Kill(p.Pid(), syscall.SIGTERM)
	testkit.Recv(w, p.Exited())
	if err := p.Wait(); err != nil {
		assert.ErrorContains(w, err, "terminated", "only one that was still starting may fail")
	}
	delete(w.workers, name)
}

func (w *world) explain(v verdict) {
	for rule, ids := range v.broken {
		var history strings.Builder
		for i, e := range w.entries() {
			if e.ID == ids[0] || e.Kind == paused || e.Kind == resumed {
				fmt.Fprintf(&history, "  %d %+v\n", i, e)
			}
		}
		w.Errorf("-chaos.seed=%d: %d ids break %s\nid %s:\n%sfaults: %q", *seed, len(ids), rule, ids[0], &history, w.log)
	}
}

// TestFaults brings every kind of fault once, in a random order.
func TestFaults(t *testing.T) {
	for _, c := range []struct {
		broker, store string
		short         bool
		longIDs       int // for each fault
	}{
		{"kafka", "sentinel", true, 3200}, {"jetstream", "cluster", true, 3200}, {"kafka", "postgres", true, 1000},
		{"jetstream", "postgres", true, 1000}, {"kafka", "cluster", false, 3200}, {"jetstream", "sentinel", false, 3200},
	} {
		if !c.short && !*long {
			continue
		}
		t.Run(c.broker+"+"+c.store, func(t *testing.T) {
			w, ids := newWorld(t, c.broker, c.store, ""), 500
			faults := slices.Sorted(maps.Keys(w.faults))
			if *long {
				ids, faults = c.longIDs, slices.Repeat(faults, 4)
			}
			w.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
			for _, fault := range faults {
				w.injectFault(fault, ids)
			}
			v := w.finish()
			w.explain(v)
			t.Logf("%d ids, %d deliveries, %d faults: %d lost, %d unannounced reruns, %d misbooked; %d announced reruns, %d stale starts",
				len(w.ids), v.deliveries, len(faults), len(v.broken[lost]), len(v.broken[unannounced]), len(v.broken[misbooked]), v.announced, v.stale)
		})
	}
}
