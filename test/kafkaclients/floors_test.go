//go:build floors

package kafkaclients_test

func retentionAndCooperativeRebalance(r *rig) {
	r.Skip("the oldest supported sarama has no cooperative rebalancing")
}
