package zklock

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"time"
)

// hosts is a zk.HostProvider that leaves names for Dial to resolve. The client's
// own resolves them once, and fails if any of them does not resolve. The client
// calls it from one goroutine at a time.
type hosts struct {
	servers []string
	next    int
	tries   int // since the latest session
}

// Init gets the servers in a random order.
func (h *hosts) Init(servers []string) error {
	for _, server := range servers {
		if _, _, err := net.SplitHostPort(server); err != nil {
			return err
		}
	}
	h.servers = servers
	return nil
}

func (h *hosts) Len() int { return len(h.servers) }

// Next reports each full round of failures, after which the client waits a second.
func (h *hosts) Next() (server string, roundFailed bool) {
	server, roundFailed = h.servers[h.next], h.tries > 0 && h.tries%len(h.servers) == 0
	h.next = (h.next + 1) % len(h.servers)
	h.tries++
	return server, roundFailed
}

func (h *hosts) Connected() { h.tries = 0 }

const lookupTimeout = 3 * time.Second

// resolver looks up the addresses of a host.
type resolver func(ctx context.Context, host string) ([]string, error)

// dial is the default of Config.Dial. One name may stand for a whole ensemble, so
// it tries the addresses in a random order, each with the full timeout.
// net.DialTimeout would spend all of it on the first, every time.
func (lookup resolver) dial(network, address string, timeout time.Duration) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	ips, err := lookup(ctx, host)
	for _, i := range rand.Perm(len(ips)) {
		conn, dialErr := net.DialTimeout(network, net.JoinHostPort(ips[i], port), timeout)
		if dialErr == nil {
			return conn, nil
		}
		err = errors.Join(err, dialErr)
	}
	return nil, err
}
