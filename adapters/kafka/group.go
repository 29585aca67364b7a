package kafka

import (
	"errors"
	"fmt"

	"github.com/IBM/sarama"
)

// Group tells Consume what to consume.
type Group struct {
	// Brokers are the "host:port" addresses of one or more of the cluster's brokers.
	Brokers []string
	// Name is the consumer group's id. Processes with one name share the partitions.
	Name string
	// Topics need not exist yet. One that is missing is reported until it appears.
	Topics []string
	// Sarama holds TLS, SASL and tuning. It is copied, and never changed. The
	// default reads committed records from the oldest, and creates no topic.
	//
	// Consumer.Offsets.Initial applies only to a topic on which the group has no
	// commit at all. With Consumer.Group.ResetInvalidOffsets off, Consume returns an
	// error for a commit that is out of range, and leaves it there.
	// Consumer.Return.Errors, Consumer.Fetch.Max and Metadata.Full are ignored.
	Sarama *sarama.Config
}

func (g Group) validate() error {
	errs := []error{saramaClient.CheckBrokers(g.Brokers), saramaClient.CheckGroup(g.Name), saramaClient.CheckTopics(g.Topics)}
	settings := g.settings()
	if err := settings.Validate(); err != nil {
		errs = append(errs, fmt.Errorf("Group.Sarama: %w: correct it, starting from sarama.NewConfig()", err))
	} else if !settings.Version.IsAtLeast(sarama.V0_10_2_0) {
		errs = append(errs, fmt.Errorf("Group.Sarama has Version %s: consumer groups need 0.10.2 or later", settings.Version))
	}
	return errors.Join(errs...)
}

// settings returns a copy of the user's settings, or the default ones.
func (g Group) settings() *sarama.Config {
	if g.Sarama != nil {
		return new(*g.Sarama)
	}
	cfg := sarama.NewConfig()
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	cfg.Consumer.IsolationLevel = sarama.ReadCommitted
	cfg.Metadata.AllowAutoTopicCreation = false
	if !cfg.Version.IsAtLeast(sarama.V2_8_0_0) {
		cfg.Version = sarama.V2_8_0_0 // The first with topic ids.
	}
	return cfg
}

// memberSettings are those of the client that joins the group. Wherever sarama
// has to choose an offset it takes the oldest, so that it never skips a record.
// The user's own choices are applied by the package group.
func (g Group) memberSettings() *sarama.Config {
	cfg := g.settings()
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	cfg.Consumer.Group.ResetInvalidOffsets = true
	cfg.Consumer.Fetch.Max = 0 // sarama skips a record that is larger.
	cfg.Consumer.Return.Errors = true
	cfg.Metadata.Full = false // The client can then be made while the brokers are down.
	return cfg
}

// clusterSettings are those of the client that makes Consume's own requests.
func (g Group) clusterSettings() *sarama.Config {
	cfg := g.settings()
	cfg.Metadata.Full = false
	cfg.Metadata.Retry.Max = 0 // sarama would wait for a missing topic.
	if cfg.ApiVersionsRequest && !cfg.Version.IsAtLeast(sarama.V2_8_0_0) {
		cfg.Version = sarama.V2_8_0_0 // For topic ids. sarama goes lower for a broker that is older.
	}
	// Closing a connection removes its metrics, which have the same names as the member's.
	cfg.MetricRegistry = sarama.NewConfig().MetricRegistry
	return cfg
}
