package sqlstore_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/middleware"
	"github.com/onceward/onceward/test/testdb"
)

// errTableLocked is what mattn/go-sqlite3 returns while another connection of a shared cache
// uses the table: SQLite's own message. modernc.org/sqlite waits instead.
var errTableLocked = errors.New("database table is locked: onceward_messages")

// lockedTables opens SQLite so that every other statement on the store's table meets that error.
type lockedTables struct {
	dsn        string
	statements atomic.Int64
}

func (*lockedTables) Driver() driver.Driver { return &sqlite.Driver{} }

func (l *lockedTables) Connect(context.Context) (driver.Conn, error) {
	conn, err := l.Driver().Open(l.dsn)
	return lockedConn{conn, l}, err
}

type lockedConn struct {
	driver.Conn
	tables *lockedTables
}

func (c lockedConn) Prepare(query string) (driver.Stmt, error) {
	if strings.Contains(query, "onceward_messages") && !strings.Contains(query, "CREATE") && c.tables.statements.Add(1)%2 == 1 {
		return nil, errTableLocked
	}
	return c.Conn.Prepare(query)
}

func TestSQLiteWithASharedCache(t *testing.T) {
	t.Parallel()
	mattn := sql.OpenDB(&lockedTables{dsn: "file:" + filepath.Join(t.TempDir(), "db") + "?_pragma=journal_mode(WAL)"})
	defer mattn.Close()
	for name, db := range map[string]*sql.DB{"mattn's error": mattn, "modernc": testdb.Start(t, "sqlite").With("sqlite", "cache=shared").Open(t)} {
		t.Run(name, func(t *testing.T) {
			store := open(t, db, sqlstore.Config{})
			guard := testkit.Guard(t, store, middleware.Config{})
			var wg sync.WaitGroup
			for n := range 8 {
				wg.Go(func() {
					for _, want := range []middleware.Outcome{middleware.Handled, middleware.Duplicate} {
						_ = testkit.Do(t, guard, strconv.Itoa(n), func(ctx context.Context) error { return book(ctx, 1) }, want)
					}
				})
			}
			wg.Wait()
			assert.Equal(t, 8, booked(t, db, 1))

			_ = testkit.Do(t, guard, "locked", func(ctx context.Context) error { return errors.Join(book(ctx, 2), errTableLocked) }, middleware.Failed)
			record, err := store.Load(t.Context(), dedup.Key{Scope: guard.Scope(), ID: "locked"})
			require.NoError(t, err)
			assert.Zero(t, record.History.Failures, "a locked table is not the message's fault")
		})
	}
}
