package testserver

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/examples/stage/proc"
)

// Postgres starts a server that trusts the user "postgres".
func Postgres(t testing.TB) *Server {
	t.Helper()
	initdb, err := filepath.EvalSymlinks(Program(t, "initdb", "/usr/lib/postgresql/*/bin/initdb"))
	require.NoError(t, err)
	bin, s := filepath.Dir(initdb), newServer(t)
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), args...)
		if os.Getuid() == 0 { // PostgreSQL refuses root.
			const nobody = 65534
			require.NoError(t, os.Chown(s.dir, nobody, nobody))
			proc.RunAs(cmd, nobody, nobody)
		}
		return cmd
	}
	s.run(command("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"))
	s.command = func() *exec.Cmd {
		return command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", s.Port(), "-k", "", "-N", "300",
			"-c", "fsync="+strconv.FormatBool(durable(t)), "-c", "dynamic_shared_memory_type=mmap")
	}
	s.ready = func(ctx context.Context) error {
		return exec.CommandContext(ctx, filepath.Join(bin, "pg_isready"), "-h", "127.0.0.1", "-p", s.Port(), "-U", "postgres").Run()
	}
	s.Start()
	return s
}

// MariaDB starts a server that checks no passwords, with the database "test".
func MariaDB(t testing.TB) *Server {
	t.Helper()
	program, s := Program(t, "mariadbd", "/usr/sbin/mariadbd"), newServer(t)
	require.NoError(t, os.MkdirAll(s.path("data/test"), 0o700))
	flush := map[bool]string{true: "1", false: "2"}[durable(t)]
	s.command = func() *exec.Cmd {
		return exec.Command(program, "--no-defaults", "--user=root", "--datadir="+s.path("data"), "--socket="+s.path("socket"), "--tmpdir="+s.dir,
			"--bind-address=127.0.0.1", "--port="+s.Port(), "--skip-grant-tables", "--max-connections=300", "--max-connect-errors=1000000",
			"--innodb-log-file-size=32M", "--innodb-flush-log-at-trx-commit="+flush)
	}
	s.ready = s.listens
	s.Start()
	return s
}
