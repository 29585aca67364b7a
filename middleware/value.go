package middleware

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/claim"
)

// maxResult is the most bytes that DoValue keeps of an encoded result.
const maxResult = 1 << 20

// ErrNoResult says that the id has succeeded and its result cannot be returned:
// none was kept, or it does not decode. A retry cannot help.
var ErrNoResult = errors.New("it has succeeded, but its result is not available")

// Codec turns results into bytes and back.
type Codec[T any] struct {
	Encode func(T) ([]byte, error)
	Decode func([]byte) (T, error)
}

// DoValue is Guard.Do for a function with a result. The result of the first
// success is kept as JSON for the retention, and returned to every duplicate.
//
// A result that does not encode, is over 1 MiB, or holds a struct with only
// unexported fields goes to its own caller only,
// and the id is still marked. Duplicates then get ErrNoResult along with
// the outcome Duplicate: the one error after which to acknowledge.
func DoValue[T any](ctx context.Context, g *Guard, id string, fn func(context.Context) (T, error), opts ...Option) (T, Outcome, error) {
	return DoValueWith(ctx, g, id, Codec[T]{
		Encode: func(v T) ([]byte, error) { return encodeJSON(v) },
		Decode: func(data []byte) (v T, err error) { err = json.Unmarshal(data, &v); return v, err },
	}, fn, opts...)
}

// DoValueWith is DoValue with another encoding than JSON.
func DoValueWith[T any](ctx context.Context, g *Guard, id string, codec Codec[T], fn func(context.Context) (T, error), opts ...Option) (T, Outcome, error) {
	var value, zero T
	if codec.Encode == nil || codec.Decode == nil {
		return zero, NotRun, errors.New("middleware: the Codec needs both Encode and Decode")
	}
	outcome, kept, err := g.do(ctx, id, opts, func(ctx context.Context, run *claim.Run) (err error) {
		if value, err = fn(ctx); err == nil {
			keep(run, func() ([]byte, error) { return codec.Encode(value) })
		}
		return err
	})
	if err != nil {
		return zero, outcome, err
	}
	if outcome != Duplicate {
		return value, outcome, nil
	}
	key := dedup.Key{Scope: g.Scope(), ID: id}
	if len(kept.Result) == 0 {
		return zero, outcome, Permanent(claim.Named(key, ErrNoResult))
	}
	data := append([]byte{}, kept.Result...) // Copies in this process share the original.
	if string(data) == emptyResult {
		data = data[:0]
	}
	if value, err = codec.Decode(data); err != nil {
		return zero, outcome, Permanent(claim.Named(key, fmt.Errorf("%w: %w", ErrNoResult, err)))
	}
	return value, outcome, nil
}

// emptyResult is stored for an encoding of no bytes, which a store would take
// for no result.
const emptyResult = "\x00onceward:empty"

// keep adds a result to the mark. The effect has happened, so nothing that goes
// wrong here, not even a panic, may fail the run.
func keep(run *claim.Run, encode func() ([]byte, error)) {
	var data []byte
	err := claim.Protect(func() (err error) {
		data, err = encode()
		return err
	})
	switch {
	case err == nil && len(data) == 0:
		run.Keep([]byte(emptyResult))
	case err == nil && string(data) == emptyResult:
		run.Log(slog.LevelError, "onceward: a result cannot be kept; duplicates will get ErrNoResult", errors.New("its encoding is the one that stands for an empty result"))
	case err == nil && len(data) <= maxResult:
		run.Keep(bytes.Clone(data))
	case err == nil:
		err = fmt.Errorf("it has %d bytes and the limit is %d: return a reference to it", len(data), maxResult)
		fallthrough
	default:
		run.Log(slog.LevelError, "onceward: a result cannot be kept; duplicates will get ErrNoResult", err)
	}
}
