package testserver

import (
	"bytes"
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	// release is the released commit. scripts/check-api names the same one.
	release = "a3705ea0f1ba0037c71fdf9add4d3115f7ba4909"
	library = "github.com/onceward/onceward"

	repositoryDir = "../.."
	testModuleDir = ".."
)

// BuildOnRelease builds a program of the test module against the released library, and returns
// its path. pkg is such as "./compat/olddriver", and the test is in a directory of that module.
func BuildOnRelease(t testing.TB, pkg string) string {
	if err := exec.Command("git", "cat-file", "-e", release+"^{commit}").Run(); err != nil {
		stop := t.Skipf
		if os.Getenv("CI") == "true" {
			stop = t.Fatalf
		}
		stop("the released commit %.7s is not here (%v): use a git clone, and run git fetch --unshallow if it is shallow", release, err)
	}
	temp := t.TempDir()
	source, archive := filepath.Join(temp, "release"), filepath.Join(temp, "release.tar")
	require.NoError(t, os.Mkdir(source, 0o700))
	runOutside(t, repositoryDir, "git", "archive", "--output", archive, release)
	runOutside(t, source, "tar", "-xf", archive)

	// A copy of the test module's go.mod points at the release. It has the same
	// versions of the clients as this test, so they are not compiled again.
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(testModuleDir, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(temp, name), content, 0o600))
	}
	modFile, program := filepath.Join(temp, "go.mod"), filepath.Join(temp, filepath.Base(pkg))
	runOutside(t, testModuleDir, "go", "mod", "edit", "-replace", library+"="+source, modFile)
	runOutside(t, testModuleDir, "go", "build", "-race=false", "-modfile", modFile, "-mod=mod", "-o", program, pkg)

	info, err := buildinfo.ReadFile(program)
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(info.Deps, func(m *debug.Module) bool {
		return m.Path == library && m.Replace != nil && m.Replace.Path == source
	}), "the program was not built from the release:\n%s", info)
	return program
}

// runOutside runs a command outside the workspace.
func runOutside(t testing.TB, dir, name string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s: %s", cmd, bytes.TrimSpace(output))
}
