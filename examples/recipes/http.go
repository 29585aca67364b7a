package recipes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/onceward/onceward/middleware"
)

// Response is what every repeat of a request gets. Its Body is JSON.
type Response struct {
	Status int
	Body   []byte
}

// Endpoint does a request's work. It returns a final answer, even a refusal, as a
// Response, and an error if a repeat of the request should run again.
type Endpoint func(r *http.Request, body []byte) (Response, error)

// Idempotent runs endpoint once for each caller and Idempotency-Key. caller returns the
// account that the request has authenticated as, or "".
func Idempotent(guard *middleware.Guard, caller func(*http.Request) string, endpoint Endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		account, key := caller(r), r.Header.Get("Idempotency-Key")
		body, ok := readRequest(w, r, account, key)
		if !ok {
			return
		}
		id := fmt.Sprintf("%d:%s:%s", len(account), account, key) // With the length, no two pairs give one id.
		request := fmt.Appendf(nil, "%s %s\n%s", r.Method, r.URL.RequestURI(), body)
		ctx := context.WithoutCancel(r.Context()) // A client that hangs up must not cut a charge short.

		response, outcome, err := middleware.DoValue(ctx, guard, id, func(ctx context.Context) (Response, error) {
			response, err := endpoint(r.WithContext(ctx), body)
			return response, middleware.Uncertain(err) // nil stays nil.
		}, middleware.WithFingerprint(request), middleware.WithTimeout(30*time.Second))
		if err != nil {
			writeFailure(w, outcome, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(response.Status)
		_, _ = w.Write(response.Body)
	}
}

const (
	maxKeyBytes  = 255
	maxBodyBytes = 1 << 20
)

// readRequest returns the whole body, or answers the request itself and returns false.
func readRequest(w http.ResponseWriter, r *http.Request, account, key string) (body []byte, ok bool) {
	if account == "" {
		http.Error(w, "authenticate first", http.StatusUnauthorized)
		return nil, false
	}
	if key == "" || len(key) > maxKeyBytes {
		http.Error(w, "send an Idempotency-Key of 1 to 255 bytes", http.StatusBadRequest)
		return nil, false
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, "the body is over 1 MiB", http.StatusRequestEntityTooLarge)
	} else if err != nil {
		http.Error(w, "the body is incomplete", http.StatusBadRequest)
	}
	return body, err == nil
}

// writeFailure answers for an error of DoValue. The error's own text stays in the log.
func writeFailure(w http.ResponseWriter, outcome middleware.Outcome, err error) {
	switch {
	case outcome == middleware.Failed: // This comes first, since the endpoint's error may wrap any of those below.
		slog.Error("a request failed", "error", err)
		http.Error(w, "the request may have had its effect: repeat it with the same key", http.StatusInternalServerError)
	case errors.Is(err, middleware.ErrBusy):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "a request with this key is in progress: repeat it with the same key", http.StatusConflict)
	case errors.Is(err, middleware.ErrFingerprint):
		http.Error(w, "this key was used for another request", http.StatusUnprocessableEntity)
	case errors.Is(err, middleware.ErrNoResult):
		// A 4xx would tell the client that nothing has happened.
		http.Error(w, "the request was processed, and its response is not available: do not send it with a new key", http.StatusInternalServerError)
	default:
		slog.Error("a request could not start", "error", err)
		w.Header().Set("Retry-After", "5")
		http.Error(w, "unavailable: repeat the request with the same key", http.StatusServiceUnavailable)
	}
}
