package dial

import (
	"database/sql"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	_ "modernc.org/sqlite"
)

// SQL opens postgres://user:password@host/database, the same with mysql://, or
// sqlite:path. The query goes to the driver. It does not connect.
func SQL(rawURL string) (*sql.DB, error) {
	u, err := Parse(rawURL)
	if err != nil {
		return nil, err
	}
	switch u.Scheme {
	case "postgres", "postgresql":
		return sql.Open("pgx", rawURL)
	case "mysql", "mariadb":
		cfg, err := mysql.ParseDSN("/?" + u.Query().Encode())
		if err != nil {
			return nil, fmt.Errorf("the URL's query: %w", err)
		}
		cfg.Addr, cfg.DBName, cfg.User, cfg.Logger = u.Host, strings.TrimPrefix(u.Path, "/"), u.User.Username(), &mysql.NopLogger{}
		cfg.Passwd, _ = u.User.Password()
		cfg.TLS = nil // It is made again, for this host.
		connector, err := mysql.NewConnector(cfg)
		if err != nil {
			return nil, err
		}
		return sql.OpenDB(connector), nil
	case "sqlite":
		return sql.Open("sqlite", "file:"+u.Opaque+u.Host+u.EscapedPath()+"?"+u.RawQuery)
	}
	return nil, fmt.Errorf("the scheme %.20q is unknown: use postgres, mysql or sqlite", u.Scheme)
}
