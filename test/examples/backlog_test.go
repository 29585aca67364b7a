package examples_test

import (
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/test/testserver"
)

// The examples and the fault harness stop at a backlog of 0, and call what has not run by then lost.
func TestAStreamsBacklogCountsEveryConfirmedMessage(t *testing.T) {
	addr := testserver.NATS(t).Addr
	var streams sync.WaitGroup
	defer streams.Wait()
	for i := range 8 {
		queue, err := stage.NewStream(t.Context(), addr, "s"+strconv.Itoa(i))
		require.NoError(t, err)
		streams.Go(func() {
			defer queue.Delete()
			for published := 1; published <= 500 && !t.Failed(); published++ {
				assert.NoError(t, queue.Publish(t.Context(), [][]byte{nil}))
				backlog, err := queue.Backlog(t.Context())
				assert.NoError(t, err)
				assert.Equal(t, published, backlog)
			}
		})
	}
}
