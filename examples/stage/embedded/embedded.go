// Package embedded runs servers inside this process, on loopback, for the
// examples and for tests on a machine that has only Go.
package embedded

import (
	"errors"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/nats-io/nats-server/v2/server"
)

// Server is a running server.
type Server struct {
	Addr string
	Stop func()
}

// Redis starts miniredis, a stand-in, and keeps its clock moving.
func Redis() (Server, error) {
	m, err := miniredis.Run()
	if err != nil {
		return Server{}, err
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		// Each step visits every key, so steps are coarse. A key can then expire
		// one step early, which the watchdog's margin covers from a 1 s lease up.
		for last := time.Now(); ; {
			select {
			case now := <-time.After(50 * time.Millisecond):
				m.FastForward(now.Sub(last))
				last = now
			case <-stop:
				return
			}
		}
	}()
	return Server{Addr: m.Addr(), Stop: func() { close(stop); <-stopped; m.Close() }}, nil
}

// NATS starts the real server, with JetStream stored in dir. Port 0 is any.
func NATS(dir string, port int) (Server, error) {
	if port == 0 {
		port = server.RANDOM_PORT
	}
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: dir, NoSigs: true, NoLog: true})
	if err != nil {
		return Server{}, err
	}
	s.Start()
	if !s.ReadyForConnections(30 * time.Second) {
		s.Shutdown()
		return Server{}, errors.New("the embedded NATS server did not start")
	}
	return Server{Addr: s.Addr().String(), Stop: func() { s.Shutdown(); s.WaitForShutdown() }}, nil
}
