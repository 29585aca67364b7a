package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/onceward/onceward/internal/testdb"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/internal/testserver"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestCron(t *testing.T) {
	program := testkit.Build(t, ".")
	for name, args := range map[string]func(*testing.T) []string{
		"embedded": func(*testing.T) []string { return nil },
		"redis":    func(t *testing.T) []string { return []string{"-redis", testserver.Redis(t).Addr} },
		"postgres": func(t *testing.T) []string { return []string{"-db", testdb.Start(t, "postgres").URL} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output, code := testkit.Exec(t, program, args(t)...)
			assert.Zero(t, code, output)
			assert.Regexp(t, `(?s)SIGKILL.*merchant-6 +worker-\d +\(told.*missing: 0, announced reruns: [1-9]`, output)
		})
	}
}
