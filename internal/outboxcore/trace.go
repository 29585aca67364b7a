package outboxcore

import (
	"context"
	"maps"
	"strings"

	"github.com/onceward/onceward/internal/trace"
)

func (b *Box) traceHeaders(ctx context.Context) map[string]string {
	tracer := trace.Reveal((*trace.Opaque)(b.cfg.Tracer))
	if tracer == nil {
		return nil
	}
	return tracer.Headers(ctx)
}

// encodeTraced is encode with the trace's headers. It leaves them out if the message names
// a trace of its own, or would be refused with them.
func (b *Box) encodeTraced(m Message, headers map[string]string) (row []any, size int, _ error) {
	if len(headers) == 0 || sharesName(m.Headers, headers) {
		return b.encode(m)
	}
	traced := m
	traced.Headers = maps.Clone(headers)
	maps.Copy(traced.Headers, m.Headers)
	if row, size, err := b.encode(traced); err == nil {
		return row, size, nil
	}
	return b.encode(m)
}

func sharesName(a, b map[string]string) bool {
	for name := range a {
		for other := range b {
			if strings.EqualFold(name, other) {
				return true
			}
		}
	}
	return false
}
