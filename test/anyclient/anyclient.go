// Package anyclient lets one generic test serve the three Kafka adapters.
package anyclient

import (
	"github.com/IBM/sarama"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/adapters/kafka"
	"github.com/onceward/onceward/middleware"
)

// Config is the Config of franz and of kafkago. Package kafka has a type of its own.
type Config[M any] = adapters.KafkaConfig[M, adapters.IDFunc[M], adapters.DeadLetterFunc[M]]

// Sarama lets one of package kafka's constructors take that Config.
func Sarama[F any](construct func(*middleware.Guard, F, kafka.Config) (*kafka.Handler, error),
) func(*middleware.Guard, F, Config[*sarama.ConsumerMessage]) (*kafka.Handler, error) {
	return func(guard *middleware.Guard, handle F, c Config[*sarama.ConsumerMessage]) (*kafka.Handler, error) {
		return construct(guard, handle, kafka.Config{
			ID: kafka.IDFunc(c.ID), DeadLetter: kafka.DeadLetterFunc(c.DeadLetter), Concurrency: c.Concurrency, BatchSize: c.BatchSize,
			MaxAttempts: c.MaxAttempts, MinBackoff: c.MinBackoff, MaxBackoff: c.MaxBackoff, Grace: c.Grace, Observer: c.Observer, Logger: c.Logger,
		})
	}
}
