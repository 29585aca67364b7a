//go:build !floors

package embedded

import (
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Kafka starts kfake, a stand-in, with topics of one partition.
func Kafka(topics ...string) (Server, error) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topics...), kfake.GroupMinSessionTimeout(time.Second),
		kfake.ListenFn(func(network, address string) (net.Listener, error) {
			listener, err := net.Listen(network, address)
			return lingeringListener{listener}, err
		}))
	if err != nil {
		return Server{}, err
	}
	return Server{Addr: cluster.ListenAddrs()[0], Stop: cluster.Close}, nil
}

// lingeringListener keeps kfake from seeing that a client has gone, until it has tried to answer
// that client or it stops. kfake starts a group member's session timer when it answers the
// join, unless it knows the connection to be dead. A member that was killed while it
// joined would then keep its partitions for ever.
type lingeringListener struct{ net.Listener }

func (l lingeringListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	closed := make(chan struct{})
	return lingeringConn{conn, closed, sync.OnceFunc(func() { close(closed) })}, nil
}

type lingeringConn struct {
	net.Conn
	closed     <-chan struct{}
	markClosed func()
}

func (c lingeringConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		_ = c.Conn.Close() // The next write fails, and kfake then calls Close.
		<-c.closed
	}
	return n, err
}

func (c lingeringConn) Close() error {
	c.markClosed()
	return c.Conn.Close()
}
