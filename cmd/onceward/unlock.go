package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/lock"
)

// maxLockName is the limit of a lock.Request, which leaves room for the names
// that dedup.WithLock makes.
const maxLockName = 1200

type unlockCmd struct {
	Name  string `arg:"" help:"The name as onceward locks shows it, which is percent-encoded: write % as %25."`
	Force bool   `help:"Go ahead although its holder may be alive. The next holder can enter before that one is cancelled."`
}

type removedLock struct {
	Name   string `json:"name"`
	Holder string `json:"holder"`
	Token  int64  `json:"token"`
	State  string `json:"state"`
}

func (l removedLock) cells() [][2]string {
	return [][2]string{{"name", l.Name}, {"holder", l.Holder}, {"token", strconv.FormatInt(l.Token, 10)}, {"state", l.State}}
}

func (c unlockCmd) Run(s *session) error {
	name, err := text.ParseID(c.Name)
	if err != nil {
		return exit{exitUsage, fmt.Errorf("the name, in which %% is written %%25: %w", err)}
	} else if name == "" || len(name) > maxLockName {
		return exit{exitUsage, fmt.Errorf("the name has %d bytes: give 1 to %d", len(name), maxLockName)}
	}
	backend, err := s.locks()
	if err != nil {
		return err
	}
	evicter, ok := backend.(lock.Evicter)
	if !ok {
		return exit{exitUsage, errors.New("this store cannot remove a lock")}
	}

	h, err := call(s, func(ctx context.Context) (lock.Holding, error) {
		h, held, err := backend.Holder(ctx, name)
		if err == nil && !held {
			err = exit{exitUnknown, fmt.Errorf("nobody holds a lock named %s: onceward locks lists the names", text.ID(name))}
		}
		return h, err
	})
	if err != nil {
		return err
	}
	if !h.NoExpiry && !c.Force {
		return exit{exitRefused, fmt.Errorf("%s has held it for %v, and it runs out by itself if that process is dead: wait, or pass --force",
			h.Holder, h.Age.Round(time.Second))}
	}
	removed, err := call(s, func(ctx context.Context) (bool, error) { return evicter.Evict(ctx, name, h.Token) })
	if err != nil {
		return err
	} else if !removed {
		return exit{exitRefused, fmt.Errorf("the hold of %s has just ended or changed, and any new holder was left alone: see onceward locks", h.Holder)}
	}
	s.out.one(removedLock{text.ID(name), text.Line(h.Holder), h.Token, "removed"})
	return nil
}
