package ids_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/adapters/internal/ids"
)

const frame = "\x00\x00\x00\x00\x0c"

func TestJSONFieldIsPinned(t *testing.T) {
	for _, c := range []struct{ payload, path, want string }{
		{frame + `{"id":"1"}`, "id", "1"},
		{`{"source":"a","id":0}`, "[source,id].@tostr", `["a",0]`},
		{`{"e":{"s":"a","id":"1"}}`, `e.{"from":s,id}|@tostr`, `{"from":"a","id":"1"}`},
		{`{"id":"1"}`, `[!"shop",id].@tostr`, `["shop","1"]`},
		{`{"a.b":"1","c,d":"2"}`, `[a\.b,c\,d].@tostr`, `["1","2"]`},
		{`{"@id":"1"}`, `\@id`, "1"},
		{`{"@id":"1"}`, `@id`, "1"},
		{`{"id":"null"}`, "id", "null"},
		{`{"ids":[{"k":"order","v":"1"}]}`, `ids.#(k=="order").v`, "1"},
		{`{"items":[{"id":1},{"id":2}]}`, "items.#.[id].@tostr", ""},
		{`{"items":[{"id":1},{"id":2}]}`, "items.#.id|@tostr", "[1,2]"},
	} {
		id, _ := ids.JSONField([]byte(c.payload), c.path)
		assert.Equal(t, c.want, id, c.path)
	}
}

func TestJSONFieldSaysWhatIsWrong(t *testing.T) {
	for _, c := range []struct{ payload, path, cause string }{
		{`{"id":"1",}`, "id", "invalid character '}' looking for beginning of object key string at byte 11"},
		{`{"id":"1","n":NaN}`, "id", "invalid character 'N' looking for beginning of value at byte 15"},
		{`{"id":"1"`, "id", "unexpected end of JSON input at byte 9"},
		{"", "id", "it is empty"},
		{frame + "\x02a", "id", "after its schema registry prefix"},
		{`{"n":1}`, "[source,id].@tostr", `no value for "source"`},
		{`{"source":"a"}`, "[source,id].@tostr", `no value for "id"`},
		{`{"source":"a","id":null}`, `{source,"x":id}.@tostr`, `no value for "id"`},
		{`{"e":{"a":1}}`, "e|[a,[a,b]].@tostr", `no value for "b"`},
		{`{"id":null}`, "id.@tostr", "finds nothing"},
		{`{"items":[{"n":1}]}`, "items.#.id|@tostr", "finds nothing"},
		{`{"n":1}`, `!"constant"`, "finds nothing"},
	} {
		id, err := ids.JSONField([]byte(c.payload), c.path)
		assert.ErrorContains(t, err, c.cause, c.path)
		assert.Empty(t, id)
	}
}

func TestCanonicalJSONIsPinned(t *testing.T) {
	const want = `{"a":[1.10,12345678901234567890123],"b":{"c":"é\u003c\n","d":null}}`
	for _, payload := range []string{
		want,
		frame + "{ \"b\": {\"d\": null, \"c\": \"\\u00e9<\\u000a\"},\r\n\t\"a\": [1.10, 12345678901234567890123] }\n",
	} {
		assert.Equal(t, want, string(ids.CanonicalJSON([]byte(payload))))
	}
	for _, unchanged := range []string{"", "{ not JSON", `{ "a": "\ud800" }`, "{ \"a\": \"\xff\" }"} {
		assert.Equal(t, unchanged, string(ids.CanonicalJSON([]byte(unchanged))))
	}
}

func TestNoTwoListsOfPartsJoinAlike(t *testing.T) {
	random, seen := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	for range 20_000 {
		var (
			values []string
			parts  []func(int) (string, error)
		)
		for i := range 1 + random.IntN(3) {
			values = append(values, "")
			for range 1 + random.IntN(3) {
				values[i] += []string{"/", "%", "2F", "25", "a"}[random.IntN(5)]
			}
			parts = append(parts, func(int) (string, error) { return values[i], nil })
		}
		id, err := ids.Join(parts)(0)
		require.NoError(t, err)
		list := fmt.Sprintf("%q", values)
		if other, ok := seen[id]; ok {
			require.Equal(t, other, list)
		}
		seen[id] = list
	}
}

func TestJoinNeedsEveryPart(t *testing.T) {
	type source = func(int) (string, error)
	_, err := ids.Join([]source{func(int) (string, error) { return "a", nil }, func(int) (string, error) { return "", nil }})(0)
	assert.ErrorContains(t, err, "part 2")
	_, err = ids.Join([]source{})(0)
	assert.ErrorContains(t, err, "no parts")
}
