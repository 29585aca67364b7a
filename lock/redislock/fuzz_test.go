package redislock

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/lock"
)

func FuzzLockValue(f *testing.F) {
	for _, seed := range []string{"l1 owner 7 1000 host/1", "l1 owner 7 1000", "l2 owner 7 1000 h", "l1 o 7 -9300000000000 h", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		holding, held, err := decode("name", []string{s, "500", "3000"})
		require.Equal(t, err == nil, held, "a value that is there is never a free lock")
		if held {
			require.True(t, strings.HasPrefix(s, valuePrefix) && strings.HasSuffix(s, " "+holding.Holder))
			require.GreaterOrEqual(t, holding.Age, time.Duration(0))
		}

		holding, _, err = decode("name", []string{fmt.Sprintf("l1 owner 7 1000 %s", s), "-1", "3000"})
		require.NoError(t, err)
		require.Equal(t, lock.Holding{Name: "name", Holder: s, Token: 7, Age: 2 * time.Second, NoExpiry: true}, holding)
	})
}
