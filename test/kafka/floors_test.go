//go:build floors

package kafka_test

import (
	"testing"

	"github.com/IBM/sarama"
)

func cooperativeStrategies(t testing.TB) []sarama.BalanceStrategy {
	t.Skip("the oldest supported sarama has no cooperative rebalancing")
	return nil
}
