package recipes

import "github.com/onceward/onceward/adapters/kafka"

// Each of these is a kafka.Config.ID.
var (
	// CloudEvents are unique by their source and id, in binary or structured mode.
	CloudEvents = kafka.CloudEvent()
	// SeveralTopics is for topics that each number their events by themselves.
	SeveralTopics = kafka.Join(kafka.Topic(), kafka.Header("event-id"))
	// Tenants is for tenants that each choose their own ids.
	Tenants = kafka.Join(kafka.Header("tenant"), kafka.Header("event-id"))
	// OutboxRouter reads the outbox row's id, where Debezium's outbox event router puts it.
	OutboxRouter = kafka.Header("id")
)
