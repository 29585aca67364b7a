package sqldb

import (
	"math/bits"
	"regexp"
	"strconv"
	"strings"
)

// Rows is the only argument of a statement that has "{rows ...}". It holds from 1
// to MaxRows lists of arguments, one for each repetition.
//
// The last is repeated up to a power of two, or to MaxRows, so that a driver's
// cache of prepared statements sees few texts. The statement must therefore
// tolerate duplicates.
type Rows [][]any

// MaxRows keeps a statement of the longest ids near 1 MB. It also keeps a list of
// pairs under the 1,000 values at which MariaDB turns IN into a subquery.
const MaxRows = 480

// statement is SQL in one dialect.
type statement struct {
	// texts[i] takes paddedRows(i) rows of arguments. Without "{rows ...}" there is one text.
	texts []string
	// order has the index of the argument for each placeholder of one row. before and after
	// have those of the placeholders around the rows.
	before, order, after []int
}

var (
	placeholder = regexp.MustCompile(`\$\d+`)
	repeated    = regexp.MustCompile(`\{(?:rows|union) ([^}]*)\}`)
	comment     = regexp.MustCompile(`--.*`)
)

// parse reads statements that each follow a line "-- name: x", or "-- name: x
// dialect" for one that replaces an earlier x in that dialect. They may use $1 and
// so on, {now}, and one "{rows ...}". A placeholder outside that takes the first row's argument.
// "{union ...}" is the same, with UNION ALL in place of the commas between rows.
func parse(source string, dialect Dialect) map[string]statement {
	statements := map[string]statement{}
	for _, section := range strings.Split(source, "-- name: ")[1:] {
		head, body, _ := strings.Cut(section, "\n")
		name, only, _ := strings.Cut(head, " ")
		if only == "" || Dialect(only) == dialect {
			statements[name] = compile(strings.ReplaceAll(uncommented(body), "{now}", now[dialect]), dialect)
		}
	}
	return statements
}

func compile(text string, dialect Dialect) (s statement) {
	at := repeated.FindStringSubmatchIndex(text)
	if at == nil {
		return statement{texts: []string{renumber(marked(text), dialect)}, order: arguments(text)}
	}
	s.before, s.order, s.after = arguments(text[:at[0]]), arguments(text[at[0]:at[1]]), arguments(text[at[1]:])
	separator := ", "
	if strings.Contains(text, "{union ") {
		separator = " UNION ALL "
	}
	head, row, tail := marked(text[:at[0]]), marked(text[at[2]:at[3]]), marked(text[at[1]:])
	for power := range bits.Len(MaxRows-1) + 1 {
		list := row + strings.Repeat(separator+row, paddedRows(power)-1)
		s.texts = append(s.texts, renumber(head+list+tail, dialect))
	}
	return s
}

func arguments(text string) (indexes []int) {
	for _, p := range placeholder.FindAllString(text, -1) {
		n, _ := strconv.Atoi(p[1:])
		indexes = append(indexes, n-1)
	}
	return indexes
}

func paddedRows(power int) int { return min(1<<power, MaxRows) }

// marker stands for a placeholder until renumber, so that no regular expression has to
// search a text of hundreds of rows.
const marker = "\x00"

func marked(text string) string { return placeholder.ReplaceAllLiteralString(text, marker) }

// renumber makes each marker a parameter of its own, as MySQL requires.
func renumber(text string, dialect Dialect) string {
	if dialect != Postgres {
		return strings.ReplaceAll(text, marker, "?")
	}
	var b strings.Builder
	for n, part := range strings.Split(text, marker) {
		if n > 0 {
			b.WriteString("$" + strconv.Itoa(n))
		}
		b.WriteString(part)
	}
	return b.String()
}

func uncommented(source string) string {
	return strings.Trim(comment.ReplaceAllString(source, ""), " \n;")
}

// bind returns the text and the parameters to give the driver.
func (s statement) bind(args []any) (text string, params []any) {
	rows := Rows{args}
	if len(s.texts) > 1 {
		rows = args[0].(Rows)
	}
	power := bits.Len(uint(len(rows) - 1))
	params = make([]any, 0, len(s.before)+len(s.order)*paddedRows(power)+len(s.after))
	add := func(row []any, indexes []int) {
		for _, n := range indexes {
			params = append(params, row[n])
		}
	}
	add(rows[0], s.before)
	for i := range paddedRows(power) {
		add(rows[min(i, len(rows)-1)], s.order)
	}
	add(rows[0], s.after)
	return s.texts[power], params
}
