package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

var parser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// Cron reads five fields, or six with seconds first, or a descriptor such as
// @daily. The zone is UTC unless the line starts with CRON_TZ=Europe/Paris or so.
// A line has at most 4,096 bytes.
//
// Sunday is 0 or 7, and a range such as 22-2 wraps around. If neither day field is * or ?,
// a day that matches either of them has ticks.
//
// A time of day that daylight saving skips runs when the clocks change, and one
// that it repeats runs the first time. A line for every hour follows real time.
func Cron(line string) Schedule {
	s, err := parseLine(line, parseCron)
	if err = cmp.Or(err, s.err); err != nil {
		return Schedule{err: fmt.Errorf("the cron line %.200q: %w", line, err)}
	}
	return s
}

// maxLine has room for a line that lists every value of every field. It bounds the work, since
// a term of two bytes can stand for hundreds of values.
const maxLine = 4096

func parseLine(line string, parse func(fields []string) (Schedule, error)) (Schedule, error) {
	if len(line) > maxLine {
		return Schedule{}, fmt.Errorf("it has %d bytes and the limit is %d: leave out the terms that repeat", len(line), maxLine)
	}
	return parse(strings.Fields(line))
}

var errNeverFires = errors.New("it never fires: check the day and the month")

func parseCron(fields []string) (Schedule, error) {
	zone, fields, err := cutZone(fields)
	if err != nil {
		return Schedule{}, err
	}
	if len(fields) == 2 && fields[0] == "@every" {
		d, err := time.ParseDuration(fields[1])
		return Every(d), err
	}
	var warning string
	if len(fields) == 5 || len(fields) == 6 {
		columns := []field{seconds, minutes, hours, monthDays, months, cronWeekdays}[6-len(fields):]
		warning = cronWarning(columns, fields)
		for i, column := range columns {
			fields[i] = spellOut(column, fields[i])
		}
	}
	parsed, err := parser.Parse("TZ=UTC " + strings.Join(fields, " "))
	if err != nil && (len(fields) == 7 || strings.ContainsAny(strings.Join(fields, ""), "LW#")) {
		return Schedule{}, fmt.Errorf("%w; for a line with L, W, # or a year, use schedule.Quartz", err)
	} else if err != nil {
		return Schedule{}, err
	}
	spec := parsed.(*cron.SpecSchedule)
	if spec.Next(time.Now()).IsZero() {
		return Schedule{}, errNeverFires
	}
	return Schedule{next: inZone(spec.Next, spec.Hour, zone), warning: warning}, nil
}

// spellOut turns into lists the terms that the parser refuses: a range that wraps around, and
// Sunday as 7. It leaves every other term, and every mistake, to the parser.
func spellOut(f field, text string) string {
	terms := strings.Split(text, ",")
	for i, term := range terms {
		bounds, stepText, _ := strings.Cut(term, "/")
		from, to, _ := strings.Cut(bounds, "-")
		first, errFirst := f.value(from)
		last, errLast := f.value(cmp.Or(to, from))
		step, errStep := strconv.Atoi(cmp.Or(stepText, "1"))
		isWeekday := f.name == cronWeekdays.name
		if cmp.Or(errFirst, errLast, errStep) != nil || step < 1 || first <= last && (!isWeekday || last != 7) {
			continue
		}
		values := f.span(first, last, step)
		if isWeekday && last < first {
			values = field{high: 6}.span(first%7, last, step) // Sunday is passed only once.
		}
		var list []string
		for _, n := range values {
			if isWeekday {
				n %= 7
			}
			list = append(list, strconv.Itoa(n))
		}
		terms[i] = strings.Join(list, ",")
	}
	return strings.Join(terms, ",")
}

// cronWarning returns why a line that is valid probably means something else, or "".
func cronWarning(columns []field, fields []string) string {
	weekdays := strings.Split(fields[len(fields)-1], ",")
	isNumber := func(term string) bool { return term != "" && term[0] >= '0' && term[0] <= '9' }
	if len(fields) == 6 && fields[3] == "?" && slices.ContainsFunc(weekdays, isNumber) {
		return "it looks like a Quartz line, where Sunday is 1, but Cron takes 1 for Monday: use schedule.Quartz, or name the days"
	}
	for i, f := range columns {
		for term := range strings.SplitSeq(fields[i], ",") {
			_, stepText, _ := strings.Cut(term, "/")
			if step, _ := strconv.Atoi(stepText); step > f.high-f.low+1 {
				return fmt.Sprintf("the step in %s is larger than its field, so it only picks the first %s: for an interval, use schedule.Every", term, f.name)
			}
		}
	}
	return ""
}
