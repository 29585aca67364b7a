package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup/sqlstore"
	"github.com/onceward/onceward/internal/redisconn"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/lock"
)

type finding struct {
	Server string `json:"server"`
	Check  string `json:"check"`
	OK     bool   `json:"ok"`
	Found  string `json:"found"`
	// Weakens and Remedy are set unless it is OK.
	Weakens string `json:"weakens,omitempty"`
	Remedy  string `json:"remedy,omitempty"`
}

func (f finding) cells() [][2]string {
	status := "ok"
	if !f.OK {
		status = "WEAK: " + f.Weakens + ". Remedy: " + f.Remedy + "."
	}
	return [][2]string{{"server", f.Server}, {"check", f.Check}, {"found", f.Found}, {"verdict", status}}
}

const (
	forgets = " lets messages run again unannounced (promises 2 and 3)"
	stops   = "no promise is broken, but new messages wait"
)

type doctorCmd struct{}

func (doctorCmd) Run(s *session) error {
	findings, err := examine(s)
	for _, f := range findings {
		if f.OK {
			f.Weakens, f.Remedy = "", ""
		} else if err == nil {
			err = exit{code: exitFindings}
		}
		s.out.add(f)
	}
	return err
}

func examine(s *session) ([]finding, error) {
	if u, err := s.url(); err == nil && isNATS(u) {
		return examineNATS(s, u)
	}
	return open(s,
		func(client redis.UniversalClient) ([]finding, error) { return examineRedis(s.ctx, client) },
		func(ctx context.Context, db *sql.DB) ([]finding, error) { return examineSQL(ctx, db, s.Store) })
}

func examineRedis(ctx context.Context, client redis.UniversalClient) (all []finding, _ error) {
	servers, err := redisconn.Servers(ctx, client)
	for _, server := range servers {
		number := func(name string) int64 { n, _ := strconv.ParseInt(server.Info[name], 10, 64); return n }
		used, limit := number("used_memory"), cmp.Or(number("maxmemory"), number("total_system_memory"))
		aof, replicas := number("aof_enabled") == 1, number("connected_slaves")
		for _, f := range []finding{
			{Check: "version", OK: !server.TooOld(), Found: server.Info["redis_version"], Weakens: stops, Remedy: "upgrade to Redis 7.0 or Valkey"},
			{Check: "role", OK: server.Info["role"] == "master", Found: server.Info["role"], Weakens: stops, Remedy: "connect to the primary"},
			{Check: "eviction", OK: !server.Evicts(), Found: server.Info["maxmemory_policy"], Weakens: "eviction" + forgets, Remedy: "set maxmemory-policy noeviction"},
			{Check: "persistence", OK: aof, Found: map[bool]string{true: "appendonly yes", false: "appendonly no"}[aof], Weakens: "a restart" + forgets, Remedy: "set appendonly yes"},
			{
				Check: "replicas", OK: replicas > 0, Found: fmt.Sprint(replicas, " connected"),
				Weakens: "losing this machine" + forgets, Remedy: "add a replica, and set Config.Replicas so that writes wait for it",
			},
			{
				Check: "memory", OK: limit == 0 || used < limit/5*4, Found: fmt.Sprintf("%d of %d MiB", used>>20, limit>>20),
				Weakens: "once it is full, " + stops, Remedy: "raise maxmemory, or shorten the retention",
			},
		} {
			f.Server = server.Addr
			all = append(all, f)
		}
	}
	if err != nil {
		return all, err
	}
	packed, err := examinePacking(ctx, client)
	return append(all, packed...), err
}

// examinePacking has findings only if the server has packed marks.
func examinePacking(ctx context.Context, client redis.UniversalClient) ([]finding, error) {
	left, err := client.PTTL(ctx, redisconn.PackedKey).Result()
	if err != nil || left <= 0 {
		return nil, err
	}
	const setting = "zset-max-listpack-entries"
	found := []finding{{Server: "all", Check: "packed marks", OK: true, Found: "until " + when(time.Now().Add(left))}}
	// Many hosted servers deny CONFIG, and the default is right.
	if limit, err := strconv.Atoi(client.ConfigGet(ctx, setting).Val()[setting]); err == nil {
		found = append(found, finding{
			Server: "all", Check: "compact sets", OK: limit >= 128, Found: fmt.Sprint(setting, " ", limit),
			Weakens: "no promise is broken, but packed marks take several times the memory", Remedy: "set " + setting + " to 128",
		})
	}
	return found, nil
}

func examineSQL(ctx context.Context, db *sql.DB, rawURL string) ([]finding, error) {
	_, err := sqlstore.New(ctx, db, sqlstore.Config{})
	if errors.Is(err, lock.ErrUnavailable) {
		return nil, err
	}
	schema := finding{Server: "database", Check: "schema", OK: err == nil, Found: "current"}
	if err != nil {
		schema.Found, schema.Weakens, schema.Remedy = "not usable", "no promise is broken, but no instance can start", text.Note(err)
	}

	const undone = "a crash can undo a commit whose message was acknowledged (promise 1)"
	setting := finding{Server: "database", Check: "durability", Weakens: undone}
	query, bad := "SELECT @@innodb_flush_log_at_trx_commit", []string{"0", "2"}
	setting.Remedy = "set innodb_flush_log_at_trx_commit to 1"
	if strings.HasPrefix(rawURL, "postgres") {
		query, bad = "SELECT CASE current_setting('fsync') WHEN 'on' THEN current_setting('synchronous_commit') ELSE 'off' END", []string{"off"}
		setting.Remedy = "turn fsync and synchronous_commit on"
	} else if strings.HasPrefix(rawURL, "sqlite") {
		query, bad = "PRAGMA journal_mode", []string{"delete"}
		setting.Check, setting.Weakens, setting.Remedy = "journal", "no promise is broken, but readers make commits fail", "set journal_mode to WAL"
	}
	err = db.QueryRowContext(ctx, query).Scan(&setting.Found)
	setting.OK = !slices.Contains(bad, setting.Found)
	return []finding{schema, setting}, err
}
