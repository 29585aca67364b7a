//go:build floors

package kafkastart_test

func retentionAndCooperativeRebalance(r *rig) {
	r.Skip("the oldest supported sarama has no cooperative rebalancing")
}
