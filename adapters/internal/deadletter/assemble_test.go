package deadletter

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAssemblingDoesNotCopyTheWholeForEachPart(t *testing.T) {
	broker := &smallBroker{stored: []Message{{Value: make([]byte, 4096)}}}
	letter := Message{Headers: []Header{header(partsHeader, strings.Repeat(",0", maxParts)[1:])}}
	var whole Message
	allocations := testing.AllocsPerRun(1, func() { whole, _ = assemble(t.Context(), broker, letter) })
	require.Equal(t, maxParts*4096, len(whole.Value))
	require.Less(t, allocations, float64(maxParts/2))
}
