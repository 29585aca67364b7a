package deadletter

import (
	"strconv"

	"github.com/onceward/onceward/adapters"
	"github.com/onceward/onceward/internal/text"
)

// FailureHeaders returns the names and values that a dead letter gains. The
// values are single printable lines.
func FailureHeaders(f adapters.Failure) [][2]string {
	return [][2]string{
		{"Onceward-Scope", f.Scope},
		{"Onceward-Id", text.ID(f.ID)},
		{"Onceward-Position", text.Line(f.Position)},
		{"Onceward-Attempts", strconv.Itoa(f.Attempts)},
		{"Onceward-Interrupted", strconv.FormatBool(f.Interrupted)},
		{"Onceward-Cause", text.Note(f.Err)},
	}
}
