package sqldb

import (
	"errors"
	"fmt"
	"regexp"
)

// errPooler is the advice for an error that matches lostStatement.
var errPooler = errors.New("a pooler in transaction mode, such as PgBouncer, mixes up pgx's prepared statements: " +
	"add default_query_exec_mode=exec to the connection string")

// lostStatement matches PostgreSQL's complaint that a statement of pgx's cache is already
// there (42P05) or missing (26000). pgx has then been given another server connection.
var lostStatement = regexp.MustCompile(`stmtcache_\w+.*\(SQLSTATE (42P05|26000)\)`)

// advise adds the remedy to an error that a pooler has caused.
func advise(err error) error {
	if err == nil || errors.Is(err, errPooler) || !lostStatement.MatchString(err.Error()) {
		return err
	}
	return fmt.Errorf("%w: %w", errPooler, err)
}
