package adapters

import (
	"context"
	"log/slog"
	"time"
)

// IDFunc returns a message's id, of 1 to 1,024 bytes. It must give every copy the
// same one. An error or a panic makes the message a permanent failure.
type IDFunc[M any] func(M) (string, error)

// DeadLetterFunc takes a message that cannot be handled, within 30 s. Nil says that
// the message is safe there, and lets it be acknowledged. After an error or a crash it
// is called again for the same message. Calls can be concurrent.
type DeadLetterFunc[M any] func(context.Context, M, Failure) error

// KafkaConfig is the Config of the packages kafka, franz and kafkago. M is the client's
// record, and I and D are that package's IDFunc and DeadLetterFunc. The zero value works.
type KafkaConfig[M any, I ~func(M) (string, error), D ~func(context.Context, M, Failure) error] struct {
	// ID says which records are copies of each other. The default, DefaultID,
	// stops redeliveries. To stop a producer's repeats too, read an id that the
	// producer chose, with Header or JSONField.
	ID I
	// Fingerprint, if set, returns the bytes that all copies of an id must share,
	// such as Payload or CanonicalJSON. A record that differs from one that
	// succeeded or was interrupted is a permanent failure. It makes each mark larger.
	Fingerprint func(M) []byte
	// Concurrency is how many handlers of one partition run at once. At 1, the
	// default, they run in the partition's order. Above it they run in each
	// key's order, and records without a key in none.
	Concurrency int
	// BatchSize and BatchBytes bound a batch of NewBatchHandler, in records and in the bytes
	// of their keys, values and headers. A larger record runs alone. Defaults 100 and
	// 4 MiB; at most middleware.MaxBatch and 1 GiB.
	BatchSize, BatchBytes int
	// BatchWait is how long a record may wait for its batch to fill. Default 10 ms.
	BatchWait time.Duration
	// MaxPending is how far a partition may work ahead of its commit, in records.
	// It bounds memory, and what is delivered again after a crash. Default 1,024,
	// or four records or batches for each of the Concurrency if that is more.
	MaxPending int
	// MaxPendingBytes bounds the keys, values and headers of a partition's unsettled
	// records; one record may go beyond it. What the client has fetched ahead comes
	// on top. A bound too low for Concurrency records leaves workers
	// idle. Default 16 MiB or, for each of the Concurrency, 1 MiB or three times
	// BatchBytes: the most of these, up to 1 GiB.
	MaxPendingBytes int
	// MaxAttempts is how many runs may fail through the record's own fault before
	// it is dead-lettered. Outages, deploys and crashes that another record may have
	// caused do not count. It needs a DeadLetter. Default 10.
	MaxAttempts int
	// MinBackoff is the pause after a first failure. It doubles up to MaxBackoff,
	// less up to half for jitter. It is kept in the store, so it holds for copies
	// and across restarts. Defaults 200 ms and 1 min.
	MinBackoff, MaxBackoff time.Duration
	// BreakAfter turns the breaker on. When this many different records have failed
	// with no success between them, the handler's downstream is taken to be away:
	// failures stop counting, and one record at a time runs until one succeeds.
	// That many bad records in a row look the same, so wrap their errors in
	// middleware.Permanent. 2 to 65,536. Default 0: no breaker.
	BreakAfter int
	// DeadLetter takes the records that cannot be handled. Without it a permanent
	// failure is held and any other is retried for ever, and the commit waits.
	DeadLetter D
	// Grace is how long running handlers get on a shutdown or a rebalance before
	// they are cancelled. Keep it below the rebalance timeout. Default 10 s.
	Grace time.Duration
	// Observer, if set, is told what happens. It is called concurrently, and must
	// neither block nor call Stuck.
	Observer func(Event)
	// Logger gets stuck records and dead letters. Default slog.Default().
	Logger *slog.Logger
}
