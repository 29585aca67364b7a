// Package recipes_test runs the code of docs/recipes.md. Like the other examples, it
// runs only on the newest clients: the tag floors leaves out the files that import it.
package recipes_test

import (
	"errors"
	"testing"

	"github.com/onceward/onceward/internal/testkit"
)

var errBoom = errors.New("boom")

func TestMain(m *testing.M) { testkit.Main(m) }
