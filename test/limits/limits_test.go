//go:build linux

// Package limits_test checks each limit in docs/limits.md, in child processes whose memory
// and CPU time are capped. It needs no installed server.
package limits_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/dedup/memstore"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// usualCaps are several times what a table needs with the race detector on.
var usualCaps = caps{memory: 1 << 30, cpuSeconds: 60}

const (
	// huge is the size of a text that is far past its limit.
	huge = 8 << 20
	// maxErrorBytes catches an error that repeats such a text.
	maxErrorBytes = 2048
)

// limit is a row of a table.
type limit struct {
	name string
	// at is the last size that is accepted, and far is one well past it. For a
	// minimum, far is the smaller.
	at, far int64
	// cause is a regular expression for the error.
	cause string
	// try gives the library an input of size n.
	try func(t *testing.T, n int) error
}

// check tries each limit at its value, just past it and far past it, all in one child.
func check(t *testing.T, c caps, limits []limit) {
	output, err := c.run(t, func() {
		for _, l := range limits {
			justPast := l.at + 1
			if l.far < l.at {
				justPast = l.at - 1
			}
			t.Run(l.name+"/at", func(t *testing.T) { require.NoError(t, l.try(t, int(l.at))) })
			for _, n := range []int64{justPast, l.far} {
				t.Run(fmt.Sprint(l.name, "/", n), func(t *testing.T) {
					err := l.try(t, int(n))
					require.Error(t, err)
					require.LessOrEqual(t, len(err.Error()), maxErrorBytes, "%.200s", err)
					require.Regexp(t, l.cause, err.Error())
				})
			}
		}
	})
	require.NoError(t, err, "%.20000s", output)
	require.Equal(t, 3*len(limits), strings.Count(output, "--- PASS: "+t.Name()+"/"), output)
}

// cutTo is the result of a try whose input is shortened instead of refused.
func cutTo(kept, given int) error {
	if kept == given {
		return nil
	}
	return fmt.Errorf("cut to %d", kept)
}

func text(n int) string { return strings.Repeat("x", n) }

// names returns n different ones.
func names(n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = strconv.Itoa(i)
	}
	return all
}

func succeed(context.Context) error { return nil }

func errorOf[T any](_ T, err error) error { return err }

func newGuard(t *testing.T) *middleware.Guard {
	return testkit.Guard(t, memstore.New(), middleware.Config{})
}
