// Package driver is a process that calls the library as a test tells it to. It
// reads Commands from its standard input and writes Events to its standard
// output, one JSON object on each line.
//
// The same code is compiled against the release and against the working tree,
// so it may use only the public API of the release.
package driver

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"sync"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisstore"
	"github.com/onceward/onceward/dedup/sqlstore"
)

// Main opens the Store in the first argument, and serves until the input ends.
func Main() {
	var target Store
	check(json.Unmarshal([]byte(os.Args[1]), &target))
	store, err := open(target)
	check(err)
	emit(Event{Kind: Ready})

	calls := map[int]*call{}
	for input := json.NewDecoder(os.Stdin); ; {
		var cmd Command
		err := input.Decode(&cmd)
		if errors.Is(err, io.EOF) {
			return
		}
		check(err)
		switch {
		case cmd.Start != nil:
			calls[cmd.Call] = start(cmd.Call, *cmd.Start, store)
		case cmd.Reply != nil:
			calls[cmd.Call].replies <- *cmd.Reply
		case cmd.Cancel:
			calls[cmd.Call].cancel()
		}
	}
}

func open(target Store) (dedup.Store, error) {
	if target.Driver == "redis" {
		return redisstore.New(redis.NewClient(&redis.Options{Addr: target.Source}), redisstore.Config{})
	}
	db, err := sql.Open(target.Driver, target.Source)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	if err := sqlstore.Migrate(context.Background(), db); err != nil {
		return nil, err
	}
	return sqlstore.New(context.Background(), db, sqlstore.Config{})
}

var outputMu sync.Mutex // guards os.Stdout

func emit(e Event) {
	outputMu.Lock()
	defer outputMu.Unlock()
	check(json.NewEncoder(os.Stdout).Encode(e))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
