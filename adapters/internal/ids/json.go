package ids

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// frameSize is the length of a schema registry's prefix: a zero byte, which no
// JSON starts with, and the schema's id.
const frameSize = 5

// document returns the JSON in a payload. gjson would read what it could of a
// broken one, so it is checked first.
func document(payload []byte) ([]byte, error) {
	doc := payload
	framed := len(payload) >= frameSize && payload[0] == 0
	if framed {
		doc = payload[frameSize:]
	}
	switch {
	case json.Valid(doc):
		return doc, nil
	case len(payload) == 0:
		return nil, errors.New("the payload is not JSON: it is empty; for such messages add another source with FirstOf")
	case framed:
		return nil, fmt.Errorf("the payload is not JSON after its schema registry prefix: %s; for Avro or Protobuf, use a header or a function of your own", syntaxError(doc, frameSize))
	}
	return nil, fmt.Errorf("the payload is not JSON: %s; fix the producer, or read the id from a header", syntaxError(doc, 0))
}

// syntaxError says what is wrong with doc, which begins after skipped bytes.
func syntaxError(doc []byte, skipped int64) string {
	err := json.Unmarshal(doc, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Sprintf("%v at byte %d", err, skipped+syntax.Offset)
	}
	return fmt.Sprint(err)
}

// JSONField returns a string's content, or a number as it is written.
func JSONField(payload []byte, path string) (string, error) {
	doc, err := document(payload)
	if err != nil {
		return "", err
	}
	return field(doc, path)
}

func field(doc []byte, path string) (string, error) {
	found := gjson.GetBytes(doc, path)
	switch {
	case !found.Exists():
		return "", fmt.Errorf("the payload has no field %q", path)
	case found.Type != gjson.String && found.Type != gjson.Number:
		return "", fmt.Errorf("the field %q is neither a string nor a number", path)
	case found.Type == gjson.String && found.Str == "":
		return "", fmt.Errorf("the field %q is empty", path)
	case hasUnpairedSurrogate(found.Raw, found.Str):
		return "", fmt.Errorf("the field %q has an unpaired surrogate", path)
	}
	if err := checkComputed(doc, path, found); err != nil {
		return "", err
	}
	if found.Type == gjson.Number {
		return found.Raw, nil // As a float, large ids would collide.
	}
	return found.Str, nil
}

// escape matches a surrogate pair, the start of a lone surrogate, or the start of another escape.
var escape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\ud[89a-f]|\\.`)

// hasUnpairedSurrogate looks for text that decoding has lost: all unpaired
// surrogates decode to the same character.
func hasUnpairedSurrogate(raw, decoded string) bool {
	return strings.Contains(decoded, "\uFFFD") &&
		slices.ContainsFunc(escape.FindAllString(raw, -1), func(match string) bool { return len(match) == len(`\ud8`) })
}

// CanonicalJSON returns the payload's JSON with sorted keys, no spacing and one
// way of escaping. Numbers stay as they are written. A payload that is not JSON,
// or that decoding would lose some text or a repeated key of, is returned as it is.
func CanonicalJSON(payload []byte) []byte {
	doc, err := document(payload)
	if err != nil || !utf8.Valid(doc) {
		return payload
	}
	decoder := json.NewDecoder(bytes.NewReader(doc))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return payload
	}
	canonical, err := json.Marshal(value)
	if err != nil || hasUnpairedSurrogate(string(doc), string(canonical)) || countKeys(canonical) != countKeys(doc) {
		return payload
	}
	return canonical
}

// countKeys counts the colons outside the strings of a valid document.
func countKeys(doc []byte) (n int) {
	for i, quoted := 0, false; i < len(doc); i++ {
		switch c := doc[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ':' && !quoted:
			n++
		}
	}
	return n
}
