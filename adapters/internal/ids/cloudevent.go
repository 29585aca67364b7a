package ids

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// CloudEvent joins a CloudEvent's source and id. header returns the values of a
// header in any letter case, and prefix is "ce_" or "ce-", as the broker's binding has it.
func CloudEvent(header func(name string) []string, prefix string, payload []byte) (string, error) {
	types := header("content-type")
	structured := len(types) > 0 && strings.HasPrefix(strings.ToLower(types[0]), "application/cloudevents")
	attribute := func(name string) (string, error) { return Header(prefix+name, header(prefix+name)) }

	// Some producers send a structured event with no content type.
	if structured || len(header(prefix+"id"))+len(header(prefix+"source"))+len(header(prefix+"specversion")) == 0 {
		doc, err := document(payload)
		if err == nil && !gjson.GetBytes(doc, "specversion").Exists() {
			err = errors.New(`the payload has no field "specversion"`)
		}
		if err != nil {
			return "", fmt.Errorf("it is no CloudEvent, which has the headers %[1]ssource and %[1]sid or is one JSON object: %w", prefix, err)
		}
		attribute = func(name string) (string, error) { return field(doc, name) }
	}
	source, sourceErr := attribute("source")
	id, idErr := attribute("id")
	if err := errors.Join(sourceErr, idErr); err != nil {
		return "", fmt.Errorf("a CloudEvent needs a source and an id: %w", err)
	}
	return joinParts([]string{source, id}), nil
}
