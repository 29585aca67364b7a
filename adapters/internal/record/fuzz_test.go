package record

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/adapters/internal/deadletter"
)

func FuzzLocation(f *testing.F) {
	for _, seed := range []string{"orders/1/2", "orders/1/2/1767225600000", "t/2147483648/0", "t/0/9223372036854775807/9223372036854775807", "t/-1/0", "t/01/2", "//"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		at, ok := ParseLocation(s)
		if !ok {
			require.Zero(t, at)
			return
		}
		require.True(t, at.Partition >= 0 && at.Offset >= 0 && strings.HasPrefix(s, at.Topic+"/"))
		written := at.Place()
		if at.Timestamp.IsZero() {
			written = at.Position()
		}
		again, ok := ParseLocation(written)
		require.True(t, ok)
		require.Equal(t, at, again)
	})
}

func FuzzHeadersCannotMoveARecordToAnotherTopic(f *testing.F) {
	f.Add("orders/1/2/3", "", "")
	f.Add("refunds/1/2/3", "", "")
	f.Add("", "orders/1/2", "invalid/orders/1/2/3")
	f.Add("%", "refunds/1/2", "refunds/1/2/3")
	f.Fuzz(func(t *testing.T, origin, position, id string) {
		r := Record{Location: Location{Topic: "orders", Offset: 9}}
		for name, value := range map[string]string{"Onceward-Origin": origin, "Onceward-Position": position, "Onceward-Id": id} {
			r.Headers = append(r.Headers, deadletter.Header{Name: name, Value: []byte(value)})
		}
		first, returned := r.Origin()
		require.Regexp(t, `^orders/\d+/\d+/\d+$`, first.Place())
		require.Equal(t, returned, first != r.Location)
	})
}
