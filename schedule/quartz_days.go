package schedule

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// dayRule reports whether a day has ticks.
type dayRule func(day time.Time) bool

func lastOfMonth(day time.Time) int { return day.AddDate(0, 1, -day.Day()).Day() }

// monthDay reads one term of the day of the month.
func (q *quartzLine) monthDay(term string) dayRule {
	rest, nearest := strings.CutSuffix(term, "W")
	var target func(day time.Time) int // a day of the same month
	if before, fromEnd := strings.CutPrefix(rest, "L"); fromEnd {
		var n int
		if before != "" {
			n = q.value(field{name: "number after L", low: -30}, before)
		}
		target = func(day time.Time) int { return lastOfMonth(day) + n }
	} else if nearest {
		n := q.value(monthDays, rest)
		target = func(time.Time) int { return n }
	} else {
		days := q.list(monthDays, term)
		return func(day time.Time) bool { return slices.Contains(days, day.Day()) }
	}
	return func(day time.Time) bool {
		n := target(day)
		if nearest && n >= 1 && n <= lastOfMonth(day) {
			n = nearestWeekday(day.AddDate(0, 0, n-day.Day()))
		}
		return day.Day() == n
	}
}

// nearestWeekday returns the closest day from Monday to Friday in the same month.
func nearestWeekday(day time.Time) int {
	switch n, weekday := day.Day(), day.Weekday(); {
	case weekday == time.Saturday && n == 1:
		return 3
	case weekday == time.Saturday:
		return n - 1
	case weekday == time.Sunday && n == lastOfMonth(day):
		return n - 2
	case weekday == time.Sunday:
		return n + 1
	}
	return day.Day()
}

// weekday reads the whole day of the week.
func (q *quartzLine) weekday(text string) dayRule {
	if text == "L" {
		text = "SAT"
	}
	name, week, numbered := strings.Cut(text, "#")
	name, last := strings.CutSuffix(name, "L")
	if (numbered || last) && strings.ContainsAny(text, ",-/") || numbered && last {
		q.fail(errors.New("a day of the week with L or # must stand alone"))
	}
	days := q.list(quartzWeekdays, name)
	var nth int
	if numbered {
		nth = q.value(field{name: "number after #", low: 1, high: 5}, week)
	}
	return func(day time.Time) bool {
		return slices.Contains(days, int(day.Weekday())+1) &&
			(!numbered || (day.Day()+6)/7 == nth) && (!last || day.Day()+7 > lastOfMonth(day))
	}
}
