package schedule

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// field is one column of a line.
type field struct {
	name      string
	low, high int
	names     []string // of the values from low on
}

var (
	seconds   = field{name: "second", high: 59}
	minutes   = field{name: "minute", high: 59}
	hours     = field{name: "hour", high: 23}
	monthDays = field{name: "day of the month", low: 1, high: 31}
	months    = field{name: "month", low: 1, high: 12, names: strings.Fields("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")}
	// In cron both 0 and 7 are Sunday. In Quartz it is 1.
	cronWeekdays   = field{name: "day of the week", high: 7, names: strings.Fields("SUN MON TUE WED THU FRI SAT")}
	quartzWeekdays = field{name: "day of the week", low: 1, high: 7, names: cronWeekdays.names}
	years          = field{name: "year", low: 1970, high: 2199}
)

func (f field) value(text string) (int, error) {
	if i := slices.Index(f.names, strings.ToUpper(text)); i >= 0 {
		return f.low + i, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < f.low || n > f.high {
		return 0, fmt.Errorf("the %s is %.20q: give %d to %d", f.name, text, f.low, f.high)
	}
	return n, nil
}

// span returns every step-th value from first to last. If last is lower, it goes on from
// the field's lowest value after its highest.
func (f field) span(first, last, step int) (values []int) {
	size := f.high - f.low + 1
	if last < first {
		last += size
	}
	for n := first; n <= last; n += min(step, size) {
		values = append(values, f.low+(n-f.low)%size)
	}
	return values
}
