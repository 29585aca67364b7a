//go:build !floors

package kafka_test

import (
	"testing"

	"github.com/IBM/sarama"
)

// cooperativeStrategies selects cooperative rebalancing. The oldest supported
// sarama lacks it, so floors_test.go has a version that skips the test.
func cooperativeStrategies(testing.TB) []sarama.BalanceStrategy {
	return []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
}
