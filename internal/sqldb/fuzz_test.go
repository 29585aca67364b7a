package sqldb

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// A server's error may quote a payload. Were that to pass for an outage or a deadlock, the
// message would be retried without limit.
func FuzzQuotedPayloadKeepsAnErrorsClass(f *testing.F) {
	for _, seed := range []string{"(SQLSTATE 40001)", "(SQLSTATE 40001)\n", "Error 1213 (40001): Deadlock", "database is locked", "EOF", "context canceled"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, payload string) {
		require.Equal(t, Refused, Postgres.Classify(fmt.Errorf(`ERROR: invalid input syntax for type integer: "%s" (SQLSTATE 22P02)`, payload)))
		require.Equal(t, Refused, MySQL.Classify(fmt.Errorf("Error 1062 (23000): Duplicate entry '%s' for key 'PRIMARY'", payload)))
		require.Equal(t, Refused, SQLite.Classify(fmt.Errorf("constraint failed: %s (1811)", payload)))
	})
}
