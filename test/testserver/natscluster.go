package testserver

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
)

// NATSNode is the real server in this process, with a configuration of the test's
// choosing. Its methods are for one goroutine.
type NATSNode struct {
	// Addr is "127.0.0.1:port".
	Addr string
	// Name is the server's name, and Dir is where JetStream keeps its files.
	Name, Dir string

	t       testing.TB
	conf    string
	running *server.Server
}

// NATSWith starts one server. Each setting is a line of its configuration file.
// JetStream is off unless one of them turns it on.
func NATSWith(t testing.TB, settings ...string) *NATSNode {
	t.Helper()
	n := &NATSNode{Addr: FreeAddr(t), Dir: t.TempDir(), t: t}
	n.Name, n.conf = "nats-"+portOf(n.Addr), filepath.Join(n.Dir, "nats.conf")
	lines := append([]string{"listen: " + n.Addr, "server_name: " + n.Name}, settings...)
	require.NoError(t, os.WriteFile(n.conf, []byte(strings.Join(lines, "\n")), 0o600))
	t.Cleanup(n.Stop)
	n.Start()
	return n
}

// NATSCluster starts three servers with JetStream, and waits until they can place a
// stream on all of them.
func NATSCluster(t testing.TB, settings ...string) (nodes []*NATSNode) {
	t.Helper()
	addrs := []string{FreeAddr(t), FreeAddr(t), FreeAddr(t)}
	routes := `"nats://` + strings.Join(addrs, `", "nats://`) + `"`
	for _, addr := range addrs {
		cluster := fmt.Sprintf("cluster { name: test, listen: %s, routes: [%s] }", addr, routes)
		nodes = append(nodes, NATSWith(t, append([]string{"jetstream: enabled", cluster}, settings...)...))
	}
	await(t, "a NATS cluster", func() bool {
		return slices.ContainsFunc(nodes, func(n *NATSNode) bool { return len(n.running.JetStreamClusterPeers()) == len(nodes) })
	})
	return nodes
}

// Start starts the server again after Stop, on the same data.
func (n *NATSNode) Start() {
	n.t.Helper()
	options, err := server.ProcessConfigFile(n.conf)
	require.NoError(n.t, err)
	options.StoreDir, options.NoSigs, options.NoLog = n.Dir, true, true
	n.running, err = server.NewServer(options)
	require.NoError(n.t, err)
	n.running.Start()
	require.True(n.t, n.running.ReadyForConnections(startTimeout), "the NATS server did not start")
}

// Stop shuts the server down.
func (n *NATSNode) Stop() {
	if n.running != nil {
		n.running.Shutdown()
		n.running.WaitForShutdown()
		n.running = nil
	}
}

// Leads reports whether the server is the leader of a stream of the default account.
func (n *NATSNode) Leads(stream string) bool {
	return n.running != nil && n.running.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stream)
}

// IsCurrent reports whether the server has caught up with the leader of such a stream.
func (n *NATSNode) IsCurrent(stream string) bool {
	return n.running != nil && n.running.JetStreamIsStreamCurrent(server.DEFAULT_GLOBAL_ACCOUNT, stream)
}
