// Package recipes_test runs the code of docs/recipes.md. Like the other examples, it
// runs only on the newest clients: the tag floors leaves out the files that import it.
package recipes_test

import (
	"errors"
	"testing"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/internal/testkit"
)

var errBoom = errors.New("boom")

// GORM's cache of prepared statements has a goroutine that nothing can stop.
func TestMain(m *testing.M) {
	testkit.Main(m, goleak.IgnoreTopFunction("gorm.io/gorm/internal/lru.NewLRU[...].func1"))
}
