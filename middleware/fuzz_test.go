package middleware_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
)

func FuzzKeptResult(f *testing.F) {
	for _, seed := range []string{"", "receipt", "\x00", "\x00onceward:empty"} {
		f.Add(seed)
	}
	asItIs := middleware.Codec[string]{
		Encode: func(s string) ([]byte, error) { return []byte(s), nil },
		Decode: func(b []byte) (string, error) { return string(b), nil },
	}
	f.Fuzz(func(t *testing.T, result string) {
		guard := testkit.Guard(t, memstore.New(), middleware.Config{})
		for _, want := range []middleware.Outcome{middleware.Handled, middleware.Duplicate} {
			got, outcome, err := middleware.DoValueWith(t.Context(), guard, "id", asItIs, func(context.Context) (string, error) { return result, nil })
			require.Equal(t, want, outcome)
			if err != nil {
				require.ErrorIs(t, err, middleware.ErrNoResult)
				require.True(t, result == "\x00onceward:empty" || len(result) > 1<<20, "any other result is kept")
			} else {
				require.Equal(t, result, got)
			}
		}
	})
}
