package bench

import (
	"log"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/examples/stage/embedded"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/test/faultproxy"
	"github.com/onceward/onceward/test/testserver"
)

// TestMain also runs the helpers, which are processes of their own so that their
// work and memory are not counted as a contender's.
func TestMain(m *testing.M) {
	switch stage.WorkerName() {
	case "":
		testkit.Main(m)
		return
	case "proxy":
		proxy, err := faultproxy.Listen(os.Args[1], os.Args[2])
		if err != nil {
			log.Fatal(err)
		}
		proxy.Delay(time.Millisecond)
	case "nats":
		_, port, _ := net.SplitHostPort(os.Args[1])
		number, _ := strconv.Atoi(port)
		if _, err := embedded.NATS(os.Args[2], number); err != nil {
			log.Fatal(err)
		}
	}
	time.Sleep(time.Hour)
}

// helper starts one and returns its address.
func helper(b *testing.B, name, arg string) string {
	addr := testserver.FreeAddr(b)
	p, err := stage.Start(name, addr, arg)
	require.NoError(b, err)
	b.Cleanup(p.Kill)
	testkit.Until(b, "it listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return addr
}
