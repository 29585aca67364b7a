package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/internal/redisconn"
	"github.com/onceward/onceward/internal/text"
)

// This file shows which ids a prefix gives, and warns of one that is probably wrong.

const (
	// separators are what ends the prefix of a key, and seldom starts an id.
	separators = ":/|#=._-"
	maxSamples = 3
)

// samples returns a line for each of the first keys, with the id that the prefix leaves of it.
func samples(keys []string, prefix string) string {
	var b strings.Builder
	for _, key := range keys[:min(len(keys), maxSamples)] {
		fmt.Fprintf(&b, "key -> id: %s -> %s\n", text.ID(key), text.ID(key[len(prefix):]))
	}
	return b.String()
}

// withSeparator adds to a prefix the separator that follows it in the keys, if it lacks one.
func withSeparator(keys []string, prefix string) string {
	if strings.ContainsAny(prefix[len(prefix)-1:], separators) {
		return prefix
	}
	for _, key := range keys[:min(len(keys), maxSamples)] {
		if id := key[len(prefix):]; id != "" && strings.ContainsAny(id[:1], separators) {
			return prefix + id[:1]
		}
	}
	return prefix
}

// showFirstKeys prints samples for a person, and for a program only with a warning.
func (c importCmd) showFirstKeys(s *session, keys []string) {
	meant := withSeparator(keys, c.Prefix)
	if meant != c.Prefix {
		warn("the ids start with %q, and will not match those of messages: did you mean --prefix %q?", meant[len(c.Prefix):], meant)
	}
	if meant != c.Prefix || !s.JSON {
		fmt.Fprint(os.Stderr, samples(keys, c.Prefix))
	}
}

func (c importCmd) warnNoKeys(s *session, source redis.UniversalClient) {
	literal := strings.TrimRight(c.Prefix, "*")
	if literal == c.Prefix || literal == "" {
		warn("no key starts with %q: check the prefix, --from and the database's number", c.Prefix)
		return
	}
	keys := briefly(s, func(ctx context.Context) []string {
		keys, _ := firstKeys(ctx, source, literal)
		return keys
	})
	meant := withSeparator(keys, literal)
	warn("no key starts with %q, since a prefix is not a pattern: did you mean --prefix %q?", c.Prefix, meant)
	fmt.Fprint(os.Stderr, samples(slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, meant) }), meant))
}

// firstKeys returns the first page that has keys with the prefix, or none.
func firstKeys(ctx context.Context, client redis.UniversalClient, prefix string) ([]string, error) {
	for keys, err := range redisconn.Scan(ctx, client, prefix) {
		if len(keys) > 0 || err != nil {
			return keys, err
		}
	}
	return nil, nil
}
