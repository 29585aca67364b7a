package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/internal/testdb"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/internal/testserver"
)

func TestInventory(t *testing.T) {
	program := testkit.Build(t, ".")
	testdb.Each(t, func(t *testing.T, db testdb.DB) {
		var args []string // With SQLite, everything is embedded.
		if db.Addr != "" {
			args = []string{"-db", db.URL, "-redis", testserver.Redis(t).Addr, "-nats", testserver.NATS(t).Addr}
		}
		output, code := testkit.Exec(t, program, args...)
		assert.Zero(t, code, output)
		assert.Contains(t, output, "sold 100 to 100 orders; 0 left")
	})
}
