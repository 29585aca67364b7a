// Package faultproxy is a loopback TCP proxy that tests put in front of a server
// of their own, to delay, stall, cut and lose its traffic.
package faultproxy

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy forwards connections to one address. It is safe for concurrent use.
type Proxy struct {
	// Addr is where clients connect.
	Addr string

	listener net.Listener
	target   string
	delay    atomic.Int64
	wg       sync.WaitGroup

	mu       sync.Mutex // guards the fields below
	resumed  sync.Cond
	links    map[*link]struct{}
	stalled  bool
	refusing bool
	trigger  []byte // nil unless a reply is to be dropped
	dropped  chan struct{}
}

type link struct {
	client, server net.Conn
	dropped        atomic.Pointer[chan struct{}] // set if the next reply is to be lost
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

// New starts a Proxy that ends with the test.
func New(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := Listen("127.0.0.1:0", target)
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = p.listener.Close()
		p.Refuse()
		p.wg.Wait()
	})
	return p
}

// Listen starts a Proxy that ends with the process.
func Listen(addr, target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	p := &Proxy{Addr: listener.Addr().String(), listener: listener, target: target, links: map[*link]struct{}{}}
	p.resumed.L = &p.mu
	p.wg.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.wg.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// Delay adds d to each round trip.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Stall holds all traffic, with connections left open, until Restore.
func (p *Proxy) Stall() { p.set(true, false) }

// Refuse closes every connection, and each new one until Restore.
func (p *Proxy) Refuse() {
	p.set(false, true)
	p.Cut()
}

// Restore ends Stall and Refuse. What was held is delivered.
func (p *Proxy) Restore() { p.set(false, false) }

func (p *Proxy) set(stalled, refusing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled, p.refusing = stalled, refusing
	p.resumed.Broadcast()
}

// Cut closes the connections that are open now.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
}

// DropReply delivers the next request that contains the text, and closes its
// connection in place of the reply. The channel is closed when that has happened.
func (p *Proxy) DropReply(text string) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trigger, p.dropped = []byte(text), make(chan struct{})
	return p.dropped
}

func (p *Proxy) serve(client net.Conn) {
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.mu.Lock()
	p.links[l] = struct{}{}
	if p.refusing {
		l.close()
	}
	p.mu.Unlock()

	p.wg.Go(func() { p.requests(l) })
	p.replies(l)
	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

// requests carries the whole of the delay, so that a round trip has one timer.
func (p *Proxy) requests(l *link) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 1024)
	defer close(chunks)
	p.wg.Go(func() {
		defer l.close()
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			if p.pass(l, c.data) {
				_, _ = l.server.Write(c.data) // After a failure, replies closes the link.
			}
		}
	})
	buf := make([]byte, 64<<10)
	for n, err := l.client.Read(buf); err == nil; n, err = l.client.Read(buf) {
		chunks <- chunk{bytes.Clone(buf[:n]), time.Now().Add(time.Duration(p.delay.Load()))}
	}
}

func (p *Proxy) replies(l *link) {
	defer l.close()
	buf := make([]byte, 64<<10)
	for n, err := l.server.Read(buf); err == nil; n, err = l.server.Read(buf) {
		if dropped := l.dropped.Load(); dropped != nil {
			close(*dropped)
			return
		}
		if !p.pass(l, nil) {
			return
		}
		if _, err := l.client.Write(buf[:n]); err != nil {
			return
		}
	}
}

// pass waits out a stall, looks at a request, and reports whether to forward.
func (p *Proxy) pass(l *link, request []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.stalled {
		p.resumed.Wait()
	}
	if p.trigger != nil && request != nil && bytes.Contains(request, p.trigger) {
		l.dropped.Store(new(p.dropped))
		p.trigger = nil
	}
	return !p.refusing
}
