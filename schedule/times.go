package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/onceward/onceward/internal/check"
)

// Schedule says when a job runs. A mistake in it is reported by Scheduler.Add.
type Schedule struct {
	next  func(after time.Time) time.Time // zero if there is none
	delay time.Duration                   // set instead of next for a fixed delay
	err   error
}

// minInterval leaves time for a tick's calls to the store.
const minInterval = 100 * time.Millisecond

// Every ticks at the multiples of d since 1970, so that all instances agree.
func Every(d time.Duration) Schedule {
	return Schedule{
		err: check.Between("the interval", d, minInterval, check.Century),
		next: func(after time.Time) time.Time {
			return time.Unix(0, (after.UnixNano()/int64(d)+1)*int64(d))
		},
	}
}

// After ticks at once, and then d after each tick has ended, on any instance.
func After(d time.Duration) Schedule {
	return Schedule{delay: d, err: check.Between("the delay", d, minInterval, check.Century)}
}

var parser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// Cron reads five fields, or six with seconds first, or a descriptor such as
// @daily. The zone is UTC unless the line starts with CRON_TZ=Europe/Paris or so.
//
// A time of day that daylight saving skips runs when the clocks change, and one
// that it repeats runs the first time. A line for every hour follows real time.
func Cron(line string) Schedule {
	s, err := parseCron(strings.Fields(line))
	if err = cmp.Or(err, s.err); err != nil {
		return Schedule{err: fmt.Errorf("the cron line %q: %w", line, err)}
	}
	return s
}

func parseCron(fields []string) (s Schedule, err error) {
	zone := time.UTC
	if len(fields) > 0 {
		if name, ok := strings.CutPrefix(strings.TrimPrefix(fields[0], "CRON_"), "TZ="); ok {
			if zone, err = time.LoadLocation(name); err != nil {
				return s, fmt.Errorf(`%w: give an IANA name, and import "time/tzdata" if the machine has none`, err)
			}
			fields = fields[1:]
		}
	}
	if len(fields) == 2 && fields[0] == "@every" {
		d, err := time.ParseDuration(fields[1])
		return Every(d), err
	}
	parsed, err := parser.Parse("TZ=UTC " + strings.Join(fields, " "))
	if err != nil {
		return s, err
	}
	spec := parsed.(*cron.SpecSchedule)
	if spec.Next(time.Now()).IsZero() {
		return s, errors.New("it never fires: check the day and the month")
	}
	const everyHour = 1<<24 - 1
	if spec.Hour&everyHour == everyHour {
		spec.Location = zone
		return Schedule{next: spec.Next}, nil
	}
	return Schedule{next: func(after time.Time) time.Time {
		// The line is matched against a wall clock that never changes.
		wall := after.Add(offset(after, zone))
		for {
			if wall = spec.Next(wall); wall.IsZero() {
				return wall
			} else if t := firstShowing(wall, zone); t.After(after) {
				return t
			}
		}
	}}, nil
}

func offset(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

// firstShowing returns when the zone's clocks first show wall's UTC fields, or
// jump over them.
func firstShowing(wall time.Time, zone *time.Location) time.Time {
	before, after := offset(wall.Add(-24*time.Hour), zone), offset(wall.Add(24*time.Hour), zone)
	for _, shift := range []time.Duration{before, after} {
		if t := wall.Add(-shift); offset(t, zone) == shift {
			return t
		}
	}
	change, _ := wall.Add(-before).In(zone).ZoneBounds()
	return change
}

// latest returns the last tick up to limit, or tick itself if that is later.
func (s Schedule) latest(tick, limit time.Time) time.Time {
	for back := time.Second; back < limit.Sub(tick); back *= 2 { // A long gap is not walked.
		if t := s.next(limit.Add(-back)); !t.IsZero() && !t.After(limit) {
			tick = t
			break
		}
	}
	for t := s.next(tick); !t.IsZero() && !t.After(limit); t = s.next(t) {
		tick = t
	}
	return tick
}
