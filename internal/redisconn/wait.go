package redisconn

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/ctxutil"
)

// waitCheckTimeout bounds checkWait.
const waitCheckTimeout = time.Second

// lacksCommand matches the refusal of a command as such, by a server, a proxy or an ACL.
var lacksCommand = regexp.MustCompile(`(?i)^NOPERM|unknown command|unsupported|not (supported|allowed)`)

// checkWait returns an error if a primary refuses WAIT, since no write could then be
// confirmed. One that is away, loading or short of replicas passes: that can end.
func checkWait(client redis.UniversalClient) error {
	ctx, cancel := context.WithTimeout(context.Background(), waitCheckTimeout)
	defer cancel()
	refusal, _ := ctxutil.Await(ctx, func() (redis.Error, error) {
		nodes, err := primaries(ctx, client)
		for _, node := range nodes {
			pipeline := node.Pipeline()
			wait := pipeline.Do(ctx, "wait", 0, 1) // For no replicas, it returns at once.
			_, _ = pipeline.Exec(ctx)
			if refusal, ok := errors.AsType[redis.Error](wait.Err()); ok && lacksCommand.MatchString(refusal.Error()) {
				return refusal, nil
			}
		}
		return nil, err
	})
	if refusal == nil {
		return nil
	}
	return fmt.Errorf("the setting Replicas needs the command WAIT, which the server refuses: allow it, or set Replicas to 0: %w", refusal)
}
