package stage

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/internal/dial"
	"github.com/onceward/onceward/monitor"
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

// NewTable opens a database, and creates the inbox's tables and Table(name).
// drop removes that table and closes the database.
func NewTable(ctx context.Context, url, name, columns string) (db *sql.DB, drop func(), err error) {
	if db, _, err = Database(url); err != nil {
		return nil, nil, err
	}
	if err = sqlstore.Migrate(ctx, db); err == nil {
		_, err = db.ExecContext(ctx, "CREATE TABLE "+Table(name)+" ("+columns+")")
	}
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return db, func() {
		_, _ = db.Exec("DROP TABLE " + Table(name))
		_ = db.Close()
	}, nil
}

// SQLWorker is what a worker with a database needs. All of it lasts as long as the process.
type SQLWorker struct {
	Monitor *monitor.Monitor
	Ledger  *Ledger
	DB      *sql.DB
	// Bind is as from Database.
	Bind func(string) string
}

// OpenSQLWorker opens the run's ledger and a database, and starts the monitor.
func OpenSQLWorker(url string) (w SQLWorker, err error) {
	if w.Monitor, err = Monitor(); err != nil {
		return w, err
	}
	if w.Ledger, err = OpenLedger(Dir()); err != nil {
		return w, err
	}
	w.DB, w.Bind, err = Database(url)
	return w, err
}
