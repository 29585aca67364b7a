package memlock_test

import (
	"testing"

	"github.com/onceward/onceward/lock/locktest"
	"github.com/onceward/onceward/lock/memlock"
)

func TestContract(t *testing.T) {
	locktest.Run(t, memlock.New(), locktest.Config{})
}
