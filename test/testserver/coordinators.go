package testserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

// durable reports whether a server keeps its default of syncing to disk. Tests
// kill only processes, and do without. A benchmark pays what users pay.
func durable(t testing.TB) bool {
	_, ok := t.(*testing.B)
	return ok
}

// ZooKeeper starts one server, which grants sessions of 1 to 20 s and removes
// empty containers promptly.
func ZooKeeper(t testing.TB) *Server {
	t.Helper()
	run, s := java(t, find(t, "ZooKeeper", "/usr/share/java/zookeeper.jar")), newServer(t)
	conf := s.write("zoo.cfg", fmt.Sprintf(`tickTime=200
minSessionTimeout=1000
maxSessionTimeout=20000
maxClientCnxns=0
admin.enableServer=false
clientPortAddress=127.0.0.1
clientPort=%s
dataDir=%s
forceSync=%s
`, s.Port(), s.path("data"), map[bool]string{true: "yes", false: "no"}[durable(t)]))
	s.command = func() *exec.Cmd {
		return run("-Dznode.container.checkIntervalMs=500", "-Dznode.container.maxPerMinute=1000000", "org.apache.zookeeper.server.ZooKeeperServerMain", conf)
	}
	s.ready = func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
		_, _ = conn.Write([]byte("srvr"))
		if reply, _ := io.ReadAll(conn); !bytes.Contains(reply, []byte("Mode:")) {
			return fmt.Errorf("it says %q", reply)
		}
		return nil
	}
	s.Start()
	return s
}

// Etcd starts one member.
func Etcd(t testing.TB) *Server {
	t.Helper()
	program, s := Program(t, "etcd"), newServer(t)
	client, peer := "http://"+s.Addr, "http://"+FreeAddr(t)
	s.command = func() *exec.Cmd {
		return exec.Command(program, "--data-dir", s.path("data"), "--listen-client-urls", client, "--advertise-client-urls", client,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer,
			"--unsafe-no-fsync="+strconv.FormatBool(!durable(t)))
	}
	s.ready = func(ctx context.Context) error {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, client+"/health", nil)
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return errors.New(reply.Status)
		}
		return nil
	}
	s.Start()
	return s
}
