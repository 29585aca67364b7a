package onceward_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReadmeExampleCompiles(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	require.NoError(t, err)
	_, example, _ := strings.Cut(string(readme), "```go\n")
	example, _, _ = strings.Cut(example, "```")
	file := filepath.Join(t.TempDir(), "readme.go")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `package readme
import "context"
%s
var charge func(context.Context, []byte) error`, example), 0o600))
	output, err := exec.Command("go", "build", file).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
