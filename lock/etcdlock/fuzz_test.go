package etcdlock

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

func FuzzLockValue(f *testing.F) {
	for _, seed := range []string{"l1 owner 1000 host/1", "l1 owner 1000", "l2 owner 1000 h", "l1 o -9223372036854775808 h", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		e, err := decode(&mvccpb.KeyValue{Key: []byte(keyPrefix + "name"), Value: []byte(s)})
		require.Equal(t, err == nil, e != nil, "a value that is there is never a free lock")
		if e != nil {
			require.True(t, strings.HasPrefix(s, "l1 "+e.owner+" ") && strings.HasSuffix(s, " "+e.Holder))
			require.GreaterOrEqual(t, e.Age, time.Duration(0))
		}

		e, err = decode(&mvccpb.KeyValue{Key: []byte(keyPrefix + s), Value: []byte("l1 owner 1000 " + s)})
		require.NoError(t, err)
		require.Equal(t, []string{s, "owner", s}, []string{e.Name, e.owner, e.Holder})
	})
}
