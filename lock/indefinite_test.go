package lock_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/lock"
	"github.com/onceward/onceward/lock/memlock"
)

func TestIndefiniteIsSeenByOtherProcesses(t *testing.T) {
	for holder, seen := range map[string]string{"pod-a": "pod-a", "x" + strings.Repeat("é", 127): "x" + strings.Repeat("é", 120)} {
		backend := memlock.New()
		locks, other := testkit.Locker(t, backend, lock.Config{Holder: holder}), testkit.Locker(t, backend, lock.Config{})
		require.NoError(t, locks.Do(t.Context(), "n", func(ctx context.Context) error {
			stored, _, _ := backend.Holder(ctx, "n")
			assert.Equal(t, seen+" [indefinite]", stored.Holder, "the stored format")
			found, _, _ := other.Holder(ctx, "n")
			assert.Equal(t, lock.Holding{Name: "n", Holder: seen, Token: 1, Age: found.Age, Indefinite: true}, found)
			for listed := range other.Held(ctx) {
				listed.Age = found.Age
				assert.Equal(t, found, listed)
			}
			return nil
		}, lock.Indefinite()))
		assert.ErrorIs(t, locks.Do(t.Context(), "n", nothing, lock.Indefinite(), lock.WithMaxHold(time.Hour)), lock.ErrInvalid)
	}
}
