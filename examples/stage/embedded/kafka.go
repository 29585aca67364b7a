//go:build !floors

package embedded

import (
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Kafka starts kfake, a stand-in, with topics of one partition.
func Kafka(topics ...string) (Server, error) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topics...), kfake.GroupMinSessionTimeout(time.Second))
	if err != nil {
		return Server{}, err
	}
	return Server{Addr: cluster.ListenAddrs()[0], Stop: cluster.Close}, nil
}
