package lock

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/check"
)

func FuzzIndefiniteHolder(f *testing.F) {
	for _, seed := range []string{"host/1", "", indefiniteSuffix, strings.Repeat("é", 127)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, holder string) {
		stored := markIndefinite(holder)
		require.NoError(t, check.Holder(stored))
		read := readIndefinite(Holding{Holder: stored})
		require.True(t, read.Indefinite)
		require.True(t, strings.HasPrefix(holder, read.Holder))
		require.Equal(t, len(holder+indefiniteSuffix) <= check.MaxHolder, read.Holder == holder, "it is cut only if it must be")
		require.True(t, utf8.ValidString(stored) || !utf8.ValidString(holder), "a character was cut in two")
	})
}
