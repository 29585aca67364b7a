package natsstore_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/onceward/onceward/examples/stage"
	"github.com/onceward/onceward/internal/testkit"
)

func TestMain(m *testing.M) {
	if stage.WorkerName() != "" {
		fmt.Fprintln(os.Stderr, "the holder has stopped:", holdUntilKilled(os.Args[1], os.Args[2:]))
		os.Exit(1)
	}
	testkit.Main(m)
}
