// Package stage runs the examples and the fault harness: worker processes, a
// ledger that they all write, and brokers to publish to. It is not for production.
package stage

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/onceward/onceward/examples/stage/proc"
	"github.com/onceward/onceward/internal/ctxutil"
)

// workerVar holds a worker's name in its environment.
const workerVar = "ONCEWARD_WORKER"

// CrashExitCode is for a worker that crashes on purpose. RunWorkers restarts it.
const CrashExitCode = 3

// Main runs coordinate in the process that the user started, and work in those that
// Start started. Their context ends on an interrupt, and after five minutes.
func Main(coordinate, work func(context.Context) error) {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	ctx, cancel := context.WithTimeoutCause(ctx, 5*time.Minute, errors.New("gave up after five minutes"))
	var err error
	if WorkerName() != "" {
		slog.SetLogLoggerLevel(slog.LevelError)
		err = work(ctx)
	} else {
		err = coordinate(ctx)
	}
	cancel()
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// WorkerName is empty unless Start started this process.
func WorkerName() string { return os.Getenv(workerVar) }

// Start runs this program again, as the named worker.
func Start(name string, args ...string) (*proc.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), workerVar+"="+name), os.Stderr
	return proc.Start(cmd)
}

// workerSet is the workers that are meant to be running, by name.
type workerSet map[string]*proc.Process

func startWorkers(names ...string) (workerSet, error) {
	s := workerSet{}
	for _, name := range names {
		if err := s.start(name); err != nil {
			s.stop()
			return nil, err
		}
	}
	return s, nil
}

// start starts one worker with this process's flags as they are now.
func (s workerSet) start(name string) error {
	var args []string
	flag.Visit(func(f *flag.Flag) { args = append(args, "-"+f.Name+"="+f.Value.String()) })
	p, err := Start(name, args...)
	if err == nil {
		s[name] = p
	}
	return err
}

// kill sends one worker SIGKILL, and reports whether it was still running.
func (s workerSet) kill(name string) bool {
	p := s[name]
	if p != nil {
		p.Kill()
		delete(s, name)
	}
	return p != nil
}

func (s workerSet) stop() {
	for name := range s {
		s.kill(name)
	}
}

// restartCrashed restarts the workers that have exited with CrashExitCode. It fails
// if one has exited in any other way.
func (s workerSet) restartCrashed() error {
	for name, p := range s {
		select {
		case <-p.Exited():
		default:
			continue
		}
		if !Crashed(p) {
			return errors.Join(errors.New(name+" has exited"), p.Wait())
		}
		fmt.Printf("  %s has crashed; restarting it\n", name)
		if err := s.start(name); err != nil {
			return err
		}
	}
	return nil
}

// Crashed waits for a worker to end, and reports whether it did with CrashExitCode.
func Crashed(worker *proc.Process) bool {
	exit, ok := errors.AsType[*exec.ExitError](worker.Wait())
	return ok && exit.ExitCode() == CrashExitCode
}

// First reports true to one caller only, of all that give the same path.
func First(path string) bool {
	return os.Mkdir(path, 0o700) == nil
}

// RunWorkers runs three workers until done says so. It kills one that has called
// AwaitKill, and restarts one that has exited with CrashExitCode.
func RunWorkers(ctx context.Context, done func([]Entry) (bool, error)) error {
	ledger, err := OpenLedger(Dir())
	if err != nil {
		return err
	}
	defer ledger.Close()
	workers, err := startWorkers("worker-1", "worker-2", "worker-3")
	if err != nil {
		return err
	}
	defer workers.stop()
	for over := false; ; {
		entries, err := ledger.Entries()
		if err != nil {
			return err
		}
		for _, e := range entries {
			if e.Kind == "kill" && workers.kill(e.Worker) {
				fmt.Printf("  killed %s with SIGKILL in the middle of %s; waiting for its work to move\n", e.Worker, e.ID)
			}
		}
		// After the end, done sees the ledger once more, with its last entries.
		last := over
		if over, err = done(entries); err != nil || last {
			return err
		}
		if !ctxutil.Sleep(ctx, 200*time.Millisecond) {
			return context.Cause(ctx)
		}
		if err := workers.restartCrashed(); err != nil {
			return err
		}
	}
}

// AwaitKill makes the first worker that calls it hang until RunWorkers kills it.
func AwaitKill(ctx context.Context, ledger *Ledger, id string) {
	if First(filepath.Join(Dir(), "kill-requested")) && ledger.Write(ctx, "kill", id) == nil {
		select {}
	}
}

// RunAndKill runs the named workers until done says so. Every second or so it kills one
// at random and starts it again, until it has killed that many. It returns the ledger.
func RunAndKill(ctx context.Context, names []string, kills int, done func() (bool, error)) ([]Entry, error) {
	ledger, err := OpenLedger(Dir())
	if err != nil {
		return nil, err
	}
	defer ledger.Close()
	workers, err := startWorkers(names...)
	if err != nil {
		return nil, err
	}
	defer workers.stop()
	for over := false; !over || kills > 0; {
		if !ctxutil.Sleep(ctx, 500*time.Millisecond+rand.N(time.Second)) {
			return nil, context.Cause(ctx)
		}
		if err := workers.restartCrashed(); err != nil {
			return nil, err
		}
		if name := names[rand.IntN(len(names))]; kills > 0 && workers.kill(name) {
			fmt.Printf("  killed %s with SIGKILL, and started it again\n", name)
			kills--
			if err := workers.start(name); err != nil {
				return nil, err
			}
		}
		if over, err = done(); err != nil {
			return nil, err
		}
	}
	return ledger.Entries()
}
