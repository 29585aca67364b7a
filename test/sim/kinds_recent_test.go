package sim

import (
	"errors"
	"runtime"

	"github.com/onceward/onceward/middleware"
)

// errNoAnswer is a failure whose effect may have happened.
var errNoAnswer = errors.New("the provider did not answer")

// The first release supports neither of these kinds. To run the simulation
// against it, leave this file out. A seed then gives another scenario.
func init() {
	kinds = append(kinds,
		&kind{name: "calls Goexit twice", weight: 3, handle: func(h *handling) error {
			h.workBriefly()
			if h.earlierRuns < 2 {
				runtime.Goexit()
			}
			return nil
		}},
		&kind{name: "is uncertain twice", weight: 3, handle: func(h *handling) error {
			h.workBriefly()
			return h.atFirst(2, middleware.Uncertain(errNoAnswer))
		}},
	)
}
