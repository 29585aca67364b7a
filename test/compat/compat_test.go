// Package compat_test runs the released library and the working tree side by
// side on one store, as in a rolling deploy. Each is a process of package driver.
package compat_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/test/compat/driver"
	"github.com/onceward/onceward/test/testdb"
	"github.com/onceward/onceward/test/testserver"
)

// asDriver is the environment variable that makes this test binary the new
// driver. That way a change to the library also invalidates a cached test result.
const asDriver = "ONCEWARD_COMPAT_DRIVER"

func TestMain(m *testing.M) {
	if os.Getenv(asDriver) != "" {
		driver.Main()
		return
	}
	testkit.Main(m)
}

// fleet is an old and a new process on one store.
type fleet struct {
	old, new *process
	// db is the store's database. Its Kind is empty for Redis.
	db testdb.DB
	// command is the path of the new onceward command, and url is its --store.
	command, url string
}

// symmetric lists the tests that must pass with the old process as first and the
// new one as second, and the other way round.
var symmetric = map[string]func(t *testing.T, first, second *process){
	"done marks":               doneMarks,
	"kept results":             keptResults,
	"fingerprints":             fingerprints,
	"failures":                 failures,
	"a live claim":             liveClaim,
	"a killed holder":          killedHolder,
	"an adapter's failure":     adapterFailure,
	"an adapter's held record": adapterHeldRecord,
}

func TestOldAndNewSideBySide(t *testing.T) {
	oldDriver := testserver.BuildOnRelease(t, "./compat/olddriver")
	newDriver, err := os.Executable()
	require.NoError(t, err)
	command := testserver.Build(t, "github.com/onceward/onceward/cmd/onceward")

	for _, kind := range append([]string{"redis"}, testdb.Kinds...) {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			f, store := fleet{command: command}, driver.Store{Driver: "redis"}
			if kind == "redis" {
				store.Source = testserver.Redis(t).Addr
				f.url = "redis://" + store.Source
			} else {
				f.db, store = startDatabase(t, kind)
				f.url = f.db.URL
			}
			// As in an upgrade, the release creates the tables and the new code migrates them.
			f.old = startProcess(t, oldDriver, store)
			f.new = startProcess(t, newDriver, store)

			parallel := func(name string, test func(*testing.T)) {
				t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
			}
			// This one loads the store, so it ends before the tests with short leases begin.
			t.Run("a race", f.race)
			parallel("a scheduler's deploy and rollback", func(t *testing.T) { f.schedulerDeploy(t, false) })
			parallel("a scheduler's deploy during an overrun", func(t *testing.T) { f.schedulerDeploy(t, true) })
			parallel("a scheduler's unfinished tick", f.schedulerUnfinishedTick)
			for name, test := range symmetric {
				parallel(name+", old then new", func(t *testing.T) { test(t, f.old, f.new) })
				parallel(name+", new then old", func(t *testing.T) { test(t, f.new, f.old) })
			}
		})
	}

	for _, kind := range testdb.Kinds {
		t.Run("old starts on tables that new created/"+kind, func(t *testing.T) {
			t.Parallel()
			_, store := startDatabase(t, kind)
			creator := startProcess(t, newDriver, store)
			doneMarks(t, startProcess(t, oldDriver, store), creator)
		})
	}
}

// startDatabase returns an empty database, and how a driver opens it.
func startDatabase(t *testing.T, kind string) (testdb.DB, driver.Store) {
	db := testdb.Start(t, kind).With("sqlite", "_pragma=busy_timeout(30000)")
	switch kind {
	case "postgres":
		return db, driver.Store{Driver: "pgx", Source: db.URL}
	case "mariadb":
		return db, driver.Store{Driver: "mysql", Source: "root@tcp(" + db.Addr + ")/test"}
	}
	return db, driver.Store{Driver: "sqlite", Source: "file:" + strings.TrimPrefix(db.URL, "sqlite:")}
}

// assertOutcome checks that a call returned the outcome and no error.
func assertOutcome(t *testing.T, outcome string, returned driver.Event) {
	t.Helper()
	assert.Empty(t, returned.Err)
	assert.Equal(t, outcome, returned.Outcome)
}
