package testserver

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Build compiles the main package in dir, and returns the program's path. It leaves out the race
// detector, under which an example's many processes take ten times as long.
func Build(t testing.TB, dir string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	output, err := exec.Command("go", "build", "-race=false", "-o", program, dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}

// Exec runs a program, and returns all that it printed and its exit code.
func Exec(t testing.TB, program string, args ...string) (string, int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	output, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, "%v", err)
	return string(output), cmd.ProcessState.ExitCode()
}
