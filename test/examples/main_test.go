package examples_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/internal/testkit"
)

func TestMain(m *testing.M) {
	// sarama's metrics library starts one goroutine for the process, and cannot stop it.
	testkit.Main(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}
