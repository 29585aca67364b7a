package driver

import "time"

// Store says which store a driver opens. It is the program's one argument, as JSON.
type Store struct {
	// Driver is "redis", or the name of a database/sql driver.
	Driver string
	// Source is the address of Redis, or the SQL driver's data source name.
	Source string
}

// Command is one line of the driver's input. It has one of Start, Reply and Cancel.
type Command struct {
	// Call is a number that the test chose for the request.
	Call int
	// Start begins a call. Calls run concurrently.
	Start *Request
	// Reply lets the call's running handler return.
	Reply *Reply
	// Cancel ends the call's context.
	Cancel bool
}

// Op names the library function that a Request calls.
type Op string

// The functions that a driver can call.
const (
	Do       Op = "Guard.Do"
	DoValue  Op = "middleware.DoValue"
	Process  Op = "kafka.Handler.Process"
	Schedule Op = "Scheduler.Run"
	Once     Op = "schedule.Once"
)

// Request is one call into the library. Each gets a guard of its own, so it knows
// only what is in the store. A zero field leaves the library's default.
type Request struct {
	Op    Op
	Scope string
	// ID is the message's id, the Kafka record's topic, or the job's name.
	ID          string
	Lease, Wait time.Duration
	// Payload, if set, is fingerprinted.
	Payload string

	// Backoff and MaxAttempts are for Process and Schedule.
	Backoff     time.Duration
	MaxAttempts int
	// DeadLetter gives Process a dead-letter destination.
	DeadLetter bool

	// Every is the job's interval. If it is zero, the job ticks at once and then
	// rests for an hour.
	Every time.Duration
	// Tick is the scheduled time, for Once.
	Tick time.Time
}

// Ending is how a handler ends.
type Ending string

// The endings. The zero value is a success.
const (
	Succeed   Ending = ""
	Fail      Ending = "fail"
	Permanent Ending = "permanent"
	Later     Ending = "later"
	Panic     Ending = "panic"
)

// Reply tells a running handler what to do.
type Reply struct {
	Ending Ending
	// Text is the result of a success, or else the error.
	Text string
	// SQL, if set, is first executed in the handler's transaction.
	SQL string
}

// Kind says what an Event reports.
type Kind string

const (
	// Ready is the first event. The store is open, and its tables are migrated.
	Ready Kind = "ready"
	// Running says that a handler has started and waits for a Reply.
	Running Kind = "running"
	// Stuck says that the adapter could not settle its record. Text is the reason.
	Stuck Kind = "stuck"
	// DeadLettered reports a dead letter. Text is its cause.
	DeadLettered Kind = "dead-lettered"
	// Returned is the last event of a call. Text is the result of DoValue.
	Returned Kind = "returned"
)

// Event is one line of the driver's output.
type Event struct {
	Call int
	Kind Kind
	Text string

	// Attempt is set with Running. DeadLettered sets its Number and Interrupted.
	Attempt Attempt
	// Tick is set when a job is Running.
	Tick time.Time

	// Outcome and Err are set with Returned. Err is "busy" for ErrBusy,
	// "fingerprint" for ErrFingerprint, and otherwise the error's text.
	Outcome, Err string
}

// Attempt holds the counts of a middleware.Attempt.
type Attempt struct {
	Number, Failures, Takeovers int
	Interrupted                 bool
}
