package zklock

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/big"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzQueue(f *testing.F) {
	for _, seed := range []string{"b~0000000010/a~0000000009", "a~2147483647", "a~-000000001", "a", "a~1~2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, children string) {
		nodes := strings.Split(children, "/")
		paths, err := inOrder("/lock", slices.Clone(nodes))
		if err != nil {
			require.Empty(t, paths)
			return
		}
		var sorted []string
		last := new(big.Int)
		for _, path := range paths {
			sequence, ok := new(big.Int).SetString(path[strings.LastIndex(path, "~")+1:], 10)
			require.True(t, ok && sequence.Cmp(last) >= 0, "%q is out of order", path)
			sorted, last = append(sorted, strings.TrimPrefix(path, "/lock/")), sequence
		}
		require.ElementsMatch(t, nodes, sorted)
	})
}

// slowConn gives a few bytes at a time.
type slowConn struct {
	net.Conn
	data  io.Reader
	chunk int
}

func (c slowConn) Read(p []byte) (int, error) { return c.data.Read(p[:min(len(p), c.chunk)]) }

func FuzzHandshake(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x25\x00\x00\x00\x00\x00\x00\x0f\xa0 and the rest"), uint8(4))
	f.Add([]byte("short"), uint8(0))
	f.Fuzz(func(t *testing.T, reply []byte, chunk uint8) {
		var session atomic.Int64
		passed, err := io.ReadAll(&handshake{Conn: slowConn{data: bytes.NewReader(reply), chunk: int(chunk) + 1}, session: &session})
		require.NoError(t, err)
		require.Equal(t, string(reply), string(passed))
		var want time.Duration
		if len(reply) >= 12 {
			want = time.Duration(binary.BigEndian.Uint32(reply[8:])) * time.Millisecond
		}
		require.Equal(t, want, time.Duration(session.Load()))
	})
}
