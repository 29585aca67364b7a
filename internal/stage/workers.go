// Package stage is the scenery of the examples and of the fault harness: worker
// processes, a ledger that they all write, and brokers to publish to.
package stage

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"time"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/proc"
)

// workerVar holds a worker's name in its environment.
const workerVar = "ONCEWARD_WORKER"

// Main runs direct, or work in a process that Start started. Their context ends
// on an interrupt, and after five minutes.
func Main(direct func(context.Context) error, work func(ctx context.Context, name string) error) {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	ctx, cancel := context.WithTimeoutCause(ctx, 5*time.Minute, errors.New("gave up after five minutes"))
	var err error
	if name := WorkerName(); name != "" {
		slog.SetLogLoggerLevel(slog.LevelError)
		err = work(ctx, name)
	} else {
		err = direct(ctx)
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

// Crew is the workers that are meant to be running, by name.
type Crew map[string]*proc.Process

// StartCrew starts three workers with this process's flags as they are now.
func StartCrew() (Crew, error) {
	var args []string
	flag.Visit(func(f *flag.Flag) { args = append(args, "-"+f.Name+"="+f.Value.String()) })
	crew := Crew{}
	for _, name := range []string{"worker-1", "worker-2", "worker-3"} {
		p, err := Start(name, args...)
		if err != nil {
			crew.Stop()
			return nil, err
		}
		crew[name] = p
	}
	return crew, nil
}

// Kill sends one worker SIGKILL, and reports whether it was still running.
func (c Crew) Kill(name string) bool {
	p := c[name]
	if p != nil {
		p.Kill()
		delete(c, name)
	}
	return p != nil
}

// Stop kills them all.
func (c Crew) Stop() {
	for name := range c {
		c.Kill(name)
	}
}

// Await polls done five times a second. It fails if a worker exits.
func (c Crew) Await(ctx context.Context, done func() (bool, error)) error {
	for backoff.Sleep(ctx, 200*time.Millisecond) {
		for name, p := range c {
			select {
			case <-p.Exited():
				return errors.Join(errors.New(name+" has exited"), p.Wait())
			default:
			}
		}
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// First reports true to one caller only, of all that give the same path.
func First(path string) bool {
	return os.Mkdir(path, 0o700) == nil
}
