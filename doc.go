// Package onceward is the root of a library that makes a message handler run
// once, however often the message is delivered. It has no code of its own.
//
// Start with package middleware and a store from dedup, and add the adapter for
// your client: adapters/kafka, adapters/franz, adapters/kafkago or adapters/nats.
// Package lock has named locks, and schedule has jobs.
package onceward
