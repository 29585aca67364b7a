// Package sqldb is how the SQL store and the SQL locks talk to PostgreSQL, MySQL,
// MariaDB and SQLite, through whichever driver the user has opened.
package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/backoff"
	"github.com/onceward/onceward/internal/ctxutil"
	"github.com/onceward/onceward/lock"
)

// Dialect is also the name of a schema file, and of a statement's variant.
type Dialect string

// The dialects. MariaDB counts as MySQL.
const (
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql"
	SQLite   Dialect = "sqlite"
)

// now is the database's clock in Unix milliseconds, whatever the connection's
// time zone, and also late in a transaction.
var now = map[Dialect]string{
	Postgres: "(SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint)", // As a subquery, it can use an index.
	MySQL:    "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000)",
	SQLite:   "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
}

// detect asks the server, since a driver may be wrapped for tracing.
func detect(ctx context.Context, db *sql.DB) (Dialect, error) {
	if db == nil {
		return "", errors.New("the database is nil: pass one, such as sql.Open's")
	}
	if err := retry(ctx, func() error { return db.PingContext(ctx) }); err != nil {
		return "", fmt.Errorf("the database is %w: %w", lock.ErrUnavailable, err)
	}
	answers := func(query string) (reply string) {
		_ = retry(ctx, func() error { return db.QueryRowContext(ctx, query).Scan(&reply) })
		return reply
	}
	version := answers("SELECT version()")
	switch {
	case strings.HasPrefix(version, "PostgreSQL"):
		return Postgres, nil
	case version != "" && answers("SELECT @@innodb_page_size") != "":
		return MySQL, nil
	case version == "" && answers("SELECT sqlite_version()") != "":
		return SQLite, nil
	}
	return "", cmp.Or(ctx.Err(), fmt.Errorf("the database (version %.40q) is not supported: use PostgreSQL, MySQL, MariaDB or SQLite", version))
}

// statement is SQL in one dialect. order lists the argument for each placeholder.
type statement struct {
	text  string
	order []int
}

var placeholder = regexp.MustCompile(`\$\d+`)

// parse reads statements that each follow a line "-- name: x", or "-- name: x
// dialect" for one that replaces an earlier x. They use $1 and {now}.
func parse(source string, dialect Dialect) map[string]statement {
	statements := map[string]statement{}
	for _, section := range strings.Split(source, "-- name: ")[1:] {
		head, body, _ := strings.Cut(section, "\n")
		name, only, _ := strings.Cut(head, " ")
		if only != "" && Dialect(only) != dialect {
			continue
		}
		var s statement
		s.text = placeholder.ReplaceAllStringFunc(strings.ReplaceAll(uncommented(body), "{now}", now[dialect]), func(p string) string {
			n, _ := strconv.Atoi(p[1:])
			s.order = append(s.order, n-1)
			if dialect == Postgres {
				return "$" + strconv.Itoa(len(s.order))
			}
			return "?"
		})
		statements[name] = s
	}
	return statements
}

var comment = regexp.MustCompile(`--.*`)

func uncommented(source string) string {
	return strings.Trim(comment.ReplaceAllString(source, ""), " \n;")
}

func (s statement) bind(args []any) []any {
	bound := make([]any, len(s.order))
	for i, n := range s.order {
		bound[i] = args[n]
	}
	return bound
}

var conflictPause = backoff.Policy{Min: time.Millisecond, Max: 50 * time.Millisecond}

// retry repeats, until ctx ends, a statement that the database has undone because
// of another: a deadlock, a serialization failure, or SQLite's one writer.
func retry(ctx context.Context, run func() error) error {
	for try := 0; ; try++ {
		if err := run(); !conflict(err) || !ctxutil.Sleep(ctx, conflictPause.Delay(try)) {
			return err
		}
	}
}

// conflict goes by text where the drivers share no interface.
func conflict(err error) bool {
	if err == nil {
		return false
	}
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState() == "40001" || coded.SQLState() == "40P01"
	}
	return slices.ContainsFunc([]string{"Error 1213", "Error 1020", "database is locked"}, func(s string) bool { return strings.Contains(err.Error(), s) })
}
