package inbox

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/testkit"
)

func FuzzRow(f *testing.F) {
	const now = 1000
	f.Add(1, flagInterrupted, []byte("hash"), []byte(nil), int64(2000), int64(9000))
	f.Add(2, flagCursor|flagUnfinished, []byte(nil), []byte("1767225600"), int64(0), int64(9000))
	f.Add(3, 0, []byte("hash"), []byte("result"), int64(0), int64(1<<63-1))
	f.Add(4, 16, []byte(nil), []byte(nil), int64(0), int64(0))
	f.Add(1, 0, []byte(nil), []byte(nil), int64(9000), int64(2000))
	f.Fuzz(func(t *testing.T, state, flags int, fingerprint, result []byte, leaseUntil, expires int64) {
		var read row
		require.NoError(t, scan(testkit.Row{"scope", "id", 7, state, "owner", "holder", 500, 3, 2, 1, flags, "note", fingerprint, result, leaseUntil, expires, 0, 0, now}, &read))
		if read.unreadable != nil || expires <= now {
			require.Zero(t, read.Record)
			return
		}
		require.Equal(t, state, slices.Index(states, read.State))
		require.NotEqual(t, dedup.Absent, read.State, "a row that has not expired is never a new message")
		require.GreaterOrEqual(t, read.Lease, time.Duration(0))
		require.GreaterOrEqual(t, read.Retention, time.Duration(0), "a negative one stands for no expiry")

		args := writeArgs(read.key, read.Record, read.version)
		lease, life := args[14].(int64), args[15].(int64)
		var again row
		require.NoError(t, scan(append(testkit.Row(args[:14]), now+lease, now+life, 0, 0, now), &again))
		require.Equal(t, read, again)
	})
}
