package redisconn

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

func FuzzSlot(f *testing.F) {
	for _, key := range []string{"123456789", "{user}.a", "a{}{b}", "a{{b}}", "}{", "\xff{\n}"} {
		f.Add(key)
	}
	hashTag := regexp.MustCompile(`^[^{]*\{([^}]+)\}`)
	f.Fuzz(func(t *testing.T, key string) {
		hashed := key
		if match := hashTag.FindStringSubmatch(key); match != nil {
			hashed = match[1]
		}
		crc := 0 // CRC-16/XMODEM, one bit at a time
		for _, b := range []byte(hashed) {
			crc ^= int(b) << 8
			for range 8 {
				if crc <<= 1; crc&0x10000 != 0 {
					crc ^= 0x11021
				}
			}
		}
		require.Equal(t, crc%Slots, Slot(key))
		require.Equal(t, Slot(key), Slot(Tag(Slot(key))+key))
	})
}

// infoClient answers INFO with a fixed text.
type infoClient struct {
	redis.UniversalClient
	info string
}

func (c infoClient) Info(context.Context, ...string) *redis.StringCmd {
	return redis.NewStringResult(c.info, nil)
}

func FuzzInfo(f *testing.F) {
	f.Add("# Server\r\nexecutable:/a:b\r\nno colon", uint8(6), "allkeys-lru")
	f.Add("", uint8(10), "noeviction")
	f.Fuzz(func(t *testing.T, otherLines string, major uint8, policy string) {
		if policy == "" || policy != strings.TrimSpace(policy) || strings.Contains(policy, "\n") {
			t.Skip()
		}
		info := fmt.Sprintf("%s\r\nredis_version:%d.2.0\r\nmaxmemory_policy:%s\r\n", otherLines, major, policy)
		servers, err := Servers(t.Context(), infoClient{info: info})
		require.NoError(t, err)
		require.Len(t, servers, 1)
		require.Equal(t, major < 7, servers[0].TooOld())
		require.Equal(t, policy, servers[0].Info["maxmemory_policy"])
		require.Equal(t, policy != "noeviction", servers[0].Evicts())
	})
}
