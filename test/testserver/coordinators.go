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
	"strings"
	"testing"
	"time"
)

// durable reports whether a server keeps its default of syncing to disk. Tests
// kill only processes, and do without. A benchmark pays what users pay.
func durable(t testing.TB) bool {
	_, ok := t.(*testing.B)
	return ok
}

// ZooKeeper starts one server, which grants sessions of 1 to 20 s.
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
		return run("org.apache.zookeeper.server.ZooKeeperServerMain", conf)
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
	return EtcdCluster(t, 1)[0]
}

// EtcdCluster starts members with etcd's default timing, and waits for a leader.
func EtcdCluster(t testing.TB, size int) []*Server {
	t.Helper()
	program := Program(t, "etcd")
	members, peers, cluster := make([]*Server, size), make([]string, size), make([]string, size)
	for i := range members {
		members[i], peers[i] = newServer(t), "http://"+FreeAddr(t)
		cluster[i] = members[i].Port() + "=" + peers[i]
	}
	for i, s := range members {
		client := "http://" + s.Addr
		s.command = func() *exec.Cmd {
			return exec.Command(program, "--name", s.Port(), "--data-dir", s.path("data"),
				"--listen-client-urls", client, "--advertise-client-urls", client,
				"--listen-peer-urls", peers[i], "--initial-advertise-peer-urls", peers[i], "--initial-cluster", strings.Join(cluster, ","),
				"--unsafe-no-fsync="+strconv.FormatBool(!durable(t)))
		}
		s.ready = s.etcdHealthy
		if i < size/2 { // It has no majority until more have started.
			s.ready = s.listens
		}
		s.Start()
	}
	for _, s := range members[:size/2] {
		await(t, "an etcd member to join", func() bool {
			ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
			defer cancel()
			return s.etcdHealthy(ctx) == nil
		})
	}
	return members
}

func (s *Server) etcdHealthy(ctx context.Context) error {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.Addr+"/health", nil)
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
