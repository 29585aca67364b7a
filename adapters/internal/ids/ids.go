// Package ids holds the ways of reading a message's id that all adapters share.
// What they return is stored format, which docs/format.md describes.
package ids

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Header returns the id from all the values of a header.
func Header(name string, values []string) (string, error) {
	switch {
	case len(values) == 0:
		return "", fmt.Errorf("there is no header %q", name)
	case slices.ContainsFunc(values, func(v string) bool { return v != values[0] }):
		return "", fmt.Errorf("the header %q is repeated with different values", name)
	case values[0] == "":
		return "", fmt.Errorf("the header %q is empty", name)
	}
	return values[0], nil
}

// JSONField returns a string's content, or a number as it is written.
func JSONField(payload []byte, path string) (string, error) {
	if !json.Valid(payload) { // gjson would read what it could of a broken one.
		return "", errors.New("the payload is not JSON")
	}
	field := gjson.GetBytes(payload, path)
	switch {
	case !field.Exists():
		return "", fmt.Errorf("the payload has no field %q", path)
	case field.Type == gjson.Number:
		return field.Raw, nil // As a float, large ids would collide.
	case field.Type != gjson.String:
		return "", fmt.Errorf("the field %q is neither a string nor a number", path)
	case field.Str == "":
		return "", fmt.Errorf("the field %q is empty", path)
	case strings.Contains(field.Str, "\uFFFD") && strings.Contains(strings.ToLower(field.Raw), `\ud`):
		// All unpaired surrogates decode to the same character.
		return "", fmt.Errorf("the field %q has an unpaired surrogate", path)
	}
	return field.Str, nil
}

// ContentHash returns SHA-256, in hex, of the length of about as 8 big-endian
// bytes, about, and the payload.
func ContentHash(about, payload []byte) (string, error) {
	if len(payload) == 0 {
		return "", errors.New("there is no payload to hash")
	}
	h := sha256.New()
	h.Write(binary.BigEndian.AppendUint64(nil, uint64(len(about))))
	h.Write(about)
	h.Write(payload)
	return hex.EncodeToString(h.Sum(nil)), nil
}

// FirstOf returns the first id that one of the functions finds.
func FirstOf[M any, F ~func(M) (string, error)](sources []F) F {
	return func(m M) (string, error) {
		errs := []error{errors.New("no source gave an id")}
		for _, source := range sources {
			id, err := source(m)
			if err == nil && id != "" {
				return id, nil
			}
			errs = append(errs, err)
		}
		return "", errors.Join(errs...)
	}
}
