// Package testserver starts real servers for tests, on free loopback ports, and
// stops them when the test ends. A test whose server is not installed skips, or
// fails under CI=true.
package testserver

import (
	"context"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/examples/stage/proc"
)

// startTimeout allows for three JVMs on a machine that other servers keep busy.
const startTimeout = 5 * time.Minute

// Server is a server process. Its methods are for one goroutine.
type Server struct {
	*proc.Process
	// Addr is "127.0.0.1:port".
	Addr string

	t       testing.TB
	dir     string
	command func() *exec.Cmd
	ready   func(context.Context) error
}

// newServer reserves a port and a directory.
func newServer(t testing.TB) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "onceward-") // t.TempDir is too long for a socket's path.
	require.NoError(t, err)
	s := &Server{Addr: FreeAddr(t), t: t, dir: dir}
	t.Cleanup(func() {
		if s.Process != nil {
			s.Kill()
		}
		_ = os.RemoveAll(dir)
	})
	return s
}

// Port returns the port of Addr.
func (s *Server) Port() string { return portOf(s.Addr) }

// Start starts the server, or starts it again after Kill, and waits for it.
func (s *Server) Start() {
	s.t.Helper()
	log, err := os.Create(s.path("output.log"))
	require.NoError(s.t, err)
	defer log.Close()
	cmd := s.command()
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	s.Process, err = proc.Start(cmd)
	require.NoError(s.t, err)
	s.awaitReady()
}

func (s *Server) awaitReady() {
	s.t.Helper()
	var err error
	for giveUp := time.Now().Add(startTimeout); time.Now().Before(giveUp); {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		err = s.ready(ctx)
		cancel()
		if err == nil {
			return
		}
		select {
		case <-s.Exited():
			giveUp = time.Time{}
		case <-time.After(20 * time.Millisecond):
		}
	}
	output, _ := os.ReadFile(s.path("output.log"))
	s.t.Fatalf("%s did not start: %v\n%s", s.command().Path, err, output[max(0, len(output)-4000):])
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) write(name, content string) string {
	require.NoError(s.t, os.WriteFile(s.path(name), []byte(content), 0o644))
	return s.path(name)
}

func (s *Server) run(cmd *exec.Cmd) {
	s.t.Helper()
	cmd.Dir = s.dir
	output, err := cmd.CombinedOutput()
	require.NoError(s.t, err, "%s: %s", cmd.Path, output)
}

func (s *Server) listens(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
	if err == nil {
		err = conn.Close()
	}
	return err
}

// FreeAddr returns a loopback address that is this test's until it ends. The
// port lies below those of outgoing connections, and a UDP socket of the same
// number keeps other test processes from choosing it.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 1000 {
		addr := "127.0.0.1:" + strconv.Itoa(12000+rand.IntN(20000))
		reservation, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		if l, err := net.Listen("tcp", addr); err == nil {
			require.NoError(t, l.Close())
			return addr
		}
	}
	t.Fatal("no free port")
	return ""
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// Program finds a program on PATH, or else at the last match of a pattern.
func Program(t testing.TB, name string, patterns ...string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	return find(t, name, patterns...)
}

func find(t testing.TB, name string, patterns ...string) string {
	t.Helper()
	for _, pattern := range patterns {
		if matches, _ := filepath.Glob(pattern); len(matches) > 0 {
			return matches[len(matches)-1]
		}
	}
	stop := t.Skipf
	if os.Getenv("CI") == "true" {
		stop = t.Fatalf
	}
	stop("%s is not installed: run scripts/install-servers", name)
	return ""
}

// await polls a condition of a server's set-up.
func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(startTimeout); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(giveUp), "gave up waiting for %s", what)
	}
}
