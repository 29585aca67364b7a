package kafka_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/internal/testkit"
)

func TestMain(m *testing.M) {
	// sarama's metrics start one goroutine for the life of the process.
	testkit.Main(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}
