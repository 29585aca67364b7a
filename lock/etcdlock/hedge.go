package etcdlock

import (
	"context"
	"time"
)

const (
	// maxCopies bounds how often one request is sent. With one silent member in
	// three, about one request in 500,000 goes to it every time.
	maxCopies = 12
	// maxCopyWait is the longest wait for an answer before the next copy is sent.
	maxCopyWait = 250 * time.Millisecond
)

// hedged sends a request again while it has no answer, and returns the first
// answer to any copy. The request must be safe to repeat, also after the return.
//
// The client sends each request to the next member in turn, and goes on choosing
// one that is paused or cut off for as long as its connection stays open.
func hedged[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wait := maxCopyWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/maxCopies)
	}
	type answer struct {
		reply T
		err   error
	}
	answers := make(chan answer, maxCopies)
	for sent := 1; ; sent++ {
		go func() {
			reply, err := request(ctx)
			answers <- answer{reply, err}
		}()
		var again <-chan time.Time
		if sent < maxCopies {
			again = time.After(wait)
		}
		select {
		case first := <-answers: // The end of ctx brings one too.
			return first.reply, first.err
		case <-again:
		}
	}
}
