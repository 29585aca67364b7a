package main

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/check"
)

type retentionFlag struct {
	Retention time.Duration `default:"24h" help:"How long a mark that has no time of its own lasts."`
}

func (f retentionFlag) check() error {
	if err := check.Between("--retention", f.Retention, time.Second, check.Century); err != nil {
		return exit{exitUsage, err}
	}
	return nil
}

type forceFlag struct {
	Force bool `help:"Go ahead although it is running. Its holder is cancelled at its next renewal."`
}

type skipCmd struct {
	keyArgs
	forceFlag
	retentionFlag
}

func (c skipCmd) Run(s *session) error {
	if err := c.check(); err != nil {
		return err
	}
	return replace(s, c.keyArgs, c.Force, dedup.Record{State: dedup.Done, Retention: c.Retention})
}

type forgetCmd struct {
	keyArgs
	forceFlag
}

func (c forgetCmd) Run(s *session) error { return replace(s, c.keyArgs, c.Force, dedup.Record{}) }

type change struct {
	Scope string `json:"scope"`
	ID    string `json:"id"`
	Was   string `json:"was"`
	State string `json:"state"`
}

func (c change) cells() [][2]string {
	return [][2]string{{"id", c.ID}, {"was", c.Was}, {"state", c.State}}
}

// gapWait is how long replace waits for a gap. An adapter claims a message that
// is failing or held again and again, each time only briefly.
const gapWait = time.Second

func replace(s *session, args keyArgs, force bool, next dedup.Record) error {
	marks, e, err := args.load(s)
	for start := time.Now(); err == nil; time.Sleep(20 * time.Millisecond) {
		was, done := describe(e), e.State == next.State
		if !done && (!isRunning(e.Record) || force) {
			done, err = call(s, func(ctx context.Context) (bool, error) {
				return marks.Swap(ctx, dedup.Swap{Key: e.Key, Old: e.Record, New: next})
			})
		}
		switch {
		case err != nil:
			return err
		case done:
			s.out.one(change{was.Scope, was.ID, was.State, describe(dedup.Entry{Record: next}).State})
			return nil
		case time.Since(start) > gapWait:
			return exit{exitRefused, fmt.Errorf("%s has been running it since %s: wait, or pass --force", was.Holder, when(was.Since))}
		}
		e.Record, err = call(s, func(ctx context.Context) (dedup.Record, error) { return marks.Load(ctx, e.Key) })
	}
	return err
}
