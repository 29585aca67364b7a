package policy

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzSinceNote(f *testing.F) {
	for _, note := range []string{"", "stuck since 1767225600000", "stuck since -1", "stuck since 99999999999999999999", "a handler's error"} {
		f.Add(note, int64(1767225600000))
	}
	f.Fuzz(func(t *testing.T, note string, since int64) {
		require.Positive(t, sinceIn(note, 1))
		if since > 0 {
			require.Equal(t, since, sinceIn(fmt.Sprintf(sinceNote, since), 1))
		}
	})
}
