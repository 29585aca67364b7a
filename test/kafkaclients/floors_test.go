//go:build floors

package kafkaclients_test

import "github.com/twmb/franz-go/pkg/kgo"

func retentionAndCooperativeRebalance(r *rig) {
	r.Skip("the oldest supported sarama has no cooperative rebalancing")
}

func newProtocol(r *rig) kgo.Opt {
	r.Skip("the oldest supported franz-go does not offer the new consumer protocol")
	return nil
}
