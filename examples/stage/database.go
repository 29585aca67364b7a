package stage

import (
	"cmp"
	"database/sql"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/dial"
)

// Database opens a URL as dial.SQL does. An empty one is a SQLite file of this run.
// bind turns the ? of a query into what the database expects.
func Database(url string) (db *sql.DB, bind func(string) string, err error) {
	db, err = dial.SQL(cmp.Or(url, "sqlite:"+filepath.Join(Dir(), "db")+"?_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)&_pragma=foreign_keys(1)&_pragma=busy_timeout(1000)"))
	if err != nil {
		return nil, nil, err
	}
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	return db, func(query string) string {
		for n := 1; strings.HasPrefix(url, "postgres") && strings.Contains(query, "?"); n++ {
			query = strings.Replace(query, "?", "$"+strconv.Itoa(n), 1)
		}
		return query
	}, nil
}

// Table returns a table name of this run's own.
func Table(name string) string { return strings.ReplaceAll(Name(), "-", "_") + "_" + name }
