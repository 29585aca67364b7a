package etcdlock

import (
	"context"
	"sync"
	"time"
)

const (
	// maxCopies bounds how often one request is sent. With one silent member in
	// three, about one request in 500,000 goes to it every time.
	maxCopies = 12
	// maxCopyWait is the longest wait for an answer before the next copy is sent.
	maxCopyWait = 250 * time.Millisecond
	// maxSpent is how many copies a Backend sends without a prompt answer in between.
	maxSpent = 100
)

// copyBudget keeps copies from adding to the load of a cluster that is slow as a
// whole. Only prompt answers refill it, and those still come when one member is
// silent. The zero value is full.
type copyBudget struct {
	mu    sync.Mutex // guards spent
	spent int
}

func (b *copyBudget) take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spent == maxSpent {
		return false
	}
	b.spent++
	return true
}

// refill pays for two copies, since a copy may meet the silent member too.
func (b *copyBudget) refill() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = max(0, b.spent-2)
}

// hedged sends a request again while it has no answer, and returns the first
// answer to any copy. The request must be safe to repeat, also after the return.
//
// The client sends each request to the next member in turn, and goes on choosing
// one that is paused or cut off for as long as its connection stays open.
func hedged[T any](ctx context.Context, budget *copyBudget, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wait := maxCopyWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, max(time.Until(deadline)/maxCopies, time.Millisecond))
	}
	type answer struct {
		reply T
		err   error
	}
	answers := make(chan answer, maxCopies)
	send := func() {
		start := time.Now()
		reply, err := request(ctx)
		if err == nil && time.Since(start) < wait {
			budget.refill()
		}
		answers <- answer{reply, err}
	}
	go send()
	again := time.NewTicker(wait)
	defer again.Stop()
	for sent := 1; ; {
		select {
		case first := <-answers: // The end of ctx brings one too.
			return first.reply, first.err
		case <-again.C:
			if sent < maxCopies && ctx.Err() == nil && budget.take() {
				sent++
				go send()
			}
		}
	}
}
