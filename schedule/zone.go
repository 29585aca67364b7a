package schedule

import (
	"fmt"
	"strings"
	"time"
)

// cutZone removes a first field such as CRON_TZ=Europe/Paris.
func cutZone(fields []string) (*time.Location, []string, error) {
	if len(fields) == 0 {
		return time.UTC, fields, nil
	}
	name, found := strings.CutPrefix(strings.TrimPrefix(fields[0], "CRON_"), "TZ=")
	if !found {
		return time.UTC, fields, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, nil, fmt.Errorf(`%w: give an IANA name, and import "time/tzdata" if the machine has none`, err)
	}
	return zone, fields[1:], nil
}

// nextFunc returns the first tick after a time, or the zero time.
type nextFunc = func(after time.Time) time.Time

// inZone moves a line into a zone. onWall matches the line against UTC, which stands for
// a wall clock that never changes. hours has a bit for each of the line's hours.
func inZone(onWall nextFunc, hours uint64, zone *time.Location) nextFunc {
	const everyHour = 1<<24 - 1
	if hours&everyHour == everyHour {
		return func(after time.Time) time.Time { return nextInRealTime(onWall, after, zone) }
	}
	return func(after time.Time) time.Time {
		for wall := after.Add(offset(after, zone)); ; {
			if wall = onWall(wall); wall.IsZero() {
				return wall
			} else if t := firstShowing(wall, zone); t.After(after) {
				return t
			}
		}
	}
}

// nextInRealTime searches each period in which the zone's offset stays the same.
func nextInRealTime(onWall nextFunc, after time.Time, zone *time.Location) time.Time {
	for {
		start := after.Add(time.Nanosecond)
		shift := offset(start, zone)
		wall := onWall(after.Add(shift))
		if wall.IsZero() {
			return wall
		}
		_, end := start.In(zone).ZoneBounds()
		if !end.IsZero() && !end.After(start) { // Go ends a leap year's last period a day early.
			end = end.Add(24 * time.Hour)
		}
		if t := wall.Add(-shift); end.IsZero() || t.Before(end) {
			return t
		}
		after = end.Add(-time.Nanosecond)
	}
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
