// Package kafkaclients_test checks, on Apache Kafka, where kafka.Consume and kafka.Run
// start a partition and which errors they report. sarama keeps its default settings
// unless a test is about one of them.
package kafkaclients_test

import (
	"testing"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/test/testserver"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestKafka(t *testing.T) {
	broker, saslAddr := testserver.KafkaWithACLs(t)
	for name, test := range map[string]func(*rig){
		"retention takes a held record":               retentionTakesHeldRecord,
		"retention overtakes a fetch":                 retentionOvertakesFetch,
		"retention and a cooperative rebalance":       retentionAndCooperativeRebalance,
		"deleted markers are no gap":                  deletedMarkersAreNoGap,
		"Consume keeps the start of quiet partitions": func(r *rig) { quietPartitions(r, r.consume) },
		"Run keeps the start of quiet partitions":     runKeepsQuietPartitions,
		"unusable commits start at the oldest":        unusableCommits,
		"an added partition starts at the oldest":     addedPartition,
		"members agree on the starting points":        membersAgree,
		"a new topic in a running group":              newTopicInRunningGroup,
		"partition 0 is with another kind of member":  firstPartitionIsAStrangers,
		"the start is before an open transaction":     startBeforeOpenTransaction,
		"the defaults read committed records":         defaults,
		"a topic is created again":                    topicCreatedAgain,
		"a deleted topic's commit is not used":        deletedTopicsCommit,
		"one of two topics is missing":                missingTopic,
		"Read is denied to a new group":               readDenied,
		"Read is denied to a group with commits":      readDeniedWithCommits,
		"the broker refuses settings":                 refusedSettings,
		"the store refuses its settings":              storeRefuses,
		"Consume may not reset an offset":             consumeMayNotReset,
		"Run may not reset an offset":                 runMayNotReset,
		"the brokers are down at the start":           brokersDownAtStart,
		"a handler of the user's own":                 ownHandler,
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(newRig(t, broker.Addr, saslAddr)) })
	}
}
