package examples_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/test/testserver"
)

func TestOrders(t *testing.T) {
	program := testserver.Build(t, "../../examples/orders")
	guarded := func(t *testing.T, args ...string) string {
		output, code := testserver.Exec(t, program, args...)
		assert.Zero(t, code, output)
		assert.Equal(t, 2, strings.Count(output, "SIGKILL"), output)
		assert.Regexp(t, `Kafka +\d+ +10000 +\d+ +[1-9]\d* +0 +0\n *JetStream +\d+ +10000 +\d+ +[1-9]\d* +0 +0\n`, output)
		return output
	}
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		assert.Contains(t, guarded(t), "stand-in")
	})
	t.Run("real servers", func(t *testing.T) {
		t.Parallel()
		assert.NotContains(t, guarded(t, "-redis", testserver.Redis(t).Addr, "-kafka", testserver.Kafka(t).Addr, "-nats", testserver.NATS(t).Addr), "embedded")
	})
	t.Run("no guard", func(t *testing.T) {
		t.Parallel()
		output, code := testserver.Exec(t, program, "-guard=false")
		assert.Equal(t, 1, code)
		assert.Regexp(t, `JetStream +\d+ +10000 +\d+ +0 +\d{4} +0\n`, output)
	})
}
