package outboxcore

import (
	"context"
	"maps"
	"strings"
)

func (b *Box) traceHeaders(ctx context.Context) map[string]string {
	if b.cfg.Tracer == nil {
		return nil
	}
	return b.cfg.Tracer.Headers(ctx)
}

// encodeTraced is encode with the trace's headers. It leaves them out if the message names
// a trace of its own, or would be refused with them.
func (b *Box) encodeTraced(m Message, trace map[string]string) (row []any, size int, _ error) {
	if len(trace) == 0 || sharesName(m.Headers, trace) {
		return b.encode(m)
	}
	traced := m
	traced.Headers = maps.Clone(trace)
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
