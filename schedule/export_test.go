package schedule

import "time"

func (s *Scheduler) SetClock(now func() time.Time) { s.now = now }

func (s Schedule) Next(after time.Time) time.Time { return s.next(after) }
