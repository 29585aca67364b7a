// Package crashtest checks that a message which ends its process is the only one
// to be dead-lettered. The worker is a real process: the test binary, run again.
// Each adapter's tests supply the part that speaks to their broker.
package crashtest

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
)

const (
	// Messages is how many there are, with the poison.
	Messages = 240
	// Concurrency is for the adapter's Config.
	Concurrency = 16
	// MaxAttempts is for the adapter's Config.
	MaxAttempts = 3

	// lease is the guard's, and how long a crashed worker stays away.
	lease = 2 * time.Second

	poison = "100"
	// maxCrashes is the two that make the poison a suspect, and those that count.
	maxCrashes = 2 + MaxAttempts
)

// IDs returns the ids to publish.
func IDs() (ids []string) {
	for i := range Messages {
		ids = append(ids, strconv.Itoa(i))
	}
	return ids
}

// Worker is what a worker process builds its adapter from.
type Worker struct {
	// BrokerAddr and Name are as given to Run.
	BrokerAddr, Name string
	Guard            *middleware.Guard

	ledger *stage.Ledger
}

// Handle is the handler. The poison ends the process while its neighbours still run.
func (w *Worker) Handle(ctx context.Context) error {
	id := middleware.AttemptFrom(ctx).ID
	if id == poison {
		time.Sleep(50 * time.Millisecond)
		os.Exit(stage.CrashExitCode)
	}
	time.Sleep(150 * time.Millisecond)
	return w.ledger.Write(ctx, "handled", id)
}

// DeadLetter is the dead-letter destination.
func (w *Worker) DeadLetter(ctx context.Context, f adapters.Failure) error {
	return w.ledger.Write(ctx, "dead-lettered", f.ID)
}

// RunIfWorker is for TestMain. In a process that Run started it calls consume,
// and never returns.
func RunIfWorker(consume func(context.Context, *Worker) error) {
	if stage.WorkerName() == "" {
		return
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	w, err := newWorker(os.Args[1], os.Args[2], os.Args[3], os.Args[4])
	if err == nil {
		err = consume(context.Background(), w)
	}
	fmt.Fprintln(os.Stderr, "the worker has stopped:", err)
	os.Exit(1)
}

func newWorker(dir, redisAddr, brokerAddr, name string) (*Worker, error) {
	ledger, err := stage.OpenLedger(dir)
	if err != nil {
		return nil, err
	}
	store, err := redisstore.New(redis.NewClient(&redis.Options{Addr: redisAddr}), redisstore.Config{})
	if err != nil {
		return nil, err
	}
	guard, err := middleware.New(store, middleware.Config{Scope: name, Lease: lease, MarkTimeout: testkit.Patience})
	return &Worker{BrokerAddr: brokerAddr, Name: name, Guard: guard, ledger: ledger}, err
}

// Run starts a worker, and again after each crash, until the broker has seen all
// messages acknowledged. It then checks what became of them. The name is the scope.
func Run(t *testing.T, redisAddr, brokerAddr, name string, allAcknowledged func() bool) {
	dir, crashes := t.TempDir(), 0
	for runUntilCrash(t, allAcknowledged, dir, redisAddr, brokerAddr, name) {
		crashes++
		require.LessOrEqual(t, crashes, maxCrashes, "crashes")
		// All its claims run out, so the poison comes back with the same neighbours.
		time.Sleep(lease)
	}
	assert.GreaterOrEqual(t, crashes, MaxAttempts, "crashes")

	ledger, err := stage.OpenLedger(dir)
	require.NoError(t, err)
	defer ledger.Close()
	entries, err := ledger.Entries()
	require.NoError(t, err)
	var deadLetters []string
	for _, e := range entries {
		if e.Kind == "dead-lettered" {
			deadLetters = append(deadLetters, e.ID)
		}
	}
	assert.Equal(t, []string{poison}, deadLetters)
	handled := stage.Count(entries, "handled")
	assert.Equal(t, Messages-1, handled.IDs)
	assert.Zero(t, handled.Unannounced)
}

// runUntilCrash runs one worker until it crashes, or there is nothing left to do.
func runUntilCrash(t *testing.T, allAcknowledged func() bool, args ...string) (crashed bool) {
	worker, err := stage.Start("worker", args...)
	require.NoError(t, err)
	defer worker.Kill()
	testkit.Until(t, "the worker has crashed or finished", func() bool {
		select {
		case <-worker.Exited():
			require.True(t, stage.Crashed(worker), "the worker ended with %v", worker.Wait())
			crashed = true
			return true
		case <-time.After(50 * time.Millisecond):
			return allAcknowledged()
		}
	})
	return crashed
}
