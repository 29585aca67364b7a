package examples_test

import (
	"bufio"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/testkit"
	"github.com/onceward/onceward/test/testdb"
	"github.com/onceward/onceward/test/testserver"
)

func TestCron(t *testing.T) {
	program := testserver.Build(t, "../../examples/cron")
	for name, args := range map[string]func(*testing.T) []string{
		"embedded": func(*testing.T) []string { return nil },
		"redis":    func(t *testing.T) []string { return []string{"-redis", testserver.Redis(t).Addr} },
		"postgres": func(t *testing.T) []string { return []string{"-db", testdb.Start(t, "postgres").URL} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output, code := testserver.Exec(t, program, args(t)...)
			assert.Zero(t, code, output)
			assert.Regexp(t, `(?s)SIGKILL.*merchant-6 +worker-\d +\(told.*missing: 0, announced reruns: [1-9]`, output)
		})
	}
}

func TestWorkersServeMetricsAndHealth(t *testing.T) {
	cmd := exec.Command(testserver.Build(t, "../../examples/cron"), "-metrics")
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	base := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(line)
	for path, want := range map[string]string{"/metrics": "onceward_", "/healthz": `"healthy":`} {
		testkit.Until(t, path+" is served", func() bool {
			reply, err := http.Get(base + path)
			require.NoError(t, err, line)
			defer reply.Body.Close()
			body, _ := io.ReadAll(reply.Body)
			return strings.Contains(string(body), want)
		})
	}
	_, _ = io.Copy(io.Discard, stderr)
	assert.NoError(t, cmd.Wait())
}
