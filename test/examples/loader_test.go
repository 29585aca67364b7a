package examples_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/test/testdb"
	"github.com/onceward/onceward/test/testserver"
)

func TestLoader(t *testing.T) {
	program := testserver.Build(t, "../../examples/loader")
	for kind, events := range map[string]int{"sqlite": 1000, "postgres": 100_000} {
		t.Run(kind, func(t *testing.T) {
			args := []string{"-events", fmt.Sprint(events)} // With SQLite, everything is embedded.
			if db := testdb.Start(t, kind); db.Addr != "" {
				args = append(args, "-db", db.URL)
			}
			output, code := testserver.Exec(t, program, args...)
			assert.Zero(t, code, output)
			assert.Contains(t, output, "killed worker")
			assert.Contains(t, output, fmt.Sprintf("events loaded: %d\nloaded twice: 0\ndead letters: 1 ", events-1))
		})
	}
}
