package ids

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// checkComputed refuses a value that a gjson path has made up from fields that are
// not there. "[source,id].@tostr" gives "[]" for a payload with neither field and
// `["shop"]` for one without an id, and many messages would share those.
func checkComputed(doc []byte, path string, found gjson.Result) error {
	if !strings.ContainsAny(path, "@[{#!") {
		return nil
	}
	if part := missingPart(gjson.ParseBytes(doc), path); part != "" {
		return fmt.Errorf("the payload has no value for %q, a part of %q: for an optional part, add a path without it with FirstOf", part, path)
	}
	if strings.Contains(path, "@") && strings.Contains(found.Str, "\uFFFD") && !utf8.Valid(doc) { // @tostr gives all bad bytes that one character.
		return fmt.Errorf("the payload is not UTF-8, and the path %q loses some of its bytes: fix the producer, or Join plain paths", path)
	}
	madeOfNothing := found.Raw == gjson.Get("{}", path).Raw ||
		strings.Contains(path, "@") && strings.Trim(strings.ReplaceAll(found.String(), "null", ""), "[]{},\" \t\r\n") == ""
	if madeOfNothing {
		return fmt.Errorf("the path %q finds nothing in the payload", path)
	}
	return nil
}

// missingPart returns a member of a multipath, such as [a,b] or {"x":a}, that has
// no value in doc.
func missingPart(doc gjson.Result, path string) string {
	start := 0
	for _, component := range split(path, ".|") {
		if len(component) >= 2 && strings.IndexByte("[{", component[0]) >= 0 {
			if start > 0 {
				doc = doc.Get(path[:start-1])
			}
			return missingMember(doc, component)
		} else if strings.HasPrefix(component, "#") && !strings.HasSuffix(component, ")") {
			return "" // The rest applies to each of many elements.
		}
		start += len(component) + 1
	}
	return ""
}

func missingMember(doc gjson.Result, multipath string) string {
	for _, whole := range split(multipath[1:len(multipath)-1], ",") {
		member := whole
		if named := split(member, ":"); len(named) > 1 && !strings.Contains(named[0], "@") { // A modifier's argument has a colon too.
			member = member[len(named[0])+1:]
		}
		if part := missingPart(doc, member); part != "" {
			return part
		} else if whole != "" && doc.Get(member).String() == "" { // It is missing, null or empty.
			return cmp.Or(member, whole) // In "id:" the path after the name is empty.
		}
	}
	return ""
}

// split cuts a path at the separators that are not escaped, quoted or in brackets.
func split(path, separators string) (parts []string) {
	start, depth, quoted := 0, 0, false
	for i := 0; i < len(path); i++ {
		switch c := path[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{' || c == '(':
			depth++
		case c == ']' || c == '}' || c == ')':
			depth--
		case depth == 0 && strings.IndexByte(separators, c) >= 0:
			parts, start = append(parts, path[start:i]), i+1
		}
	}
	return append(parts, path[start:])
}
