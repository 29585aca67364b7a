package group

import (
	"net"
	"net/netip"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzBrokerAddress(f *testing.F) {
	for _, seed := range []string{"kafka:9092", "[::1]:9092", "127.0.0.1:0", "kafka:65536", "kafka://kafka:9092", "a:1,b:2", "u:p@kafka:9092"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, addr string) {
		if ip, err := netip.ParseAddrPort(addr); err == nil && ip.Addr().Zone() == "" {
			require.Equal(t, ip.Port() != 0, isHostPort(addr))
		}
		if isHostPort(addr) {
			require.NotRegexp(t, "[/@,]", addr, "a URL, a login or a list is no address")
			_, port, _ := net.SplitHostPort(addr)
			number, _ := strconv.Atoi(port)
			require.True(t, number >= 1 && number <= 65535)
		}
	})
}
