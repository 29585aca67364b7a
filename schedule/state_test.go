package schedule

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASuccessfulRetryClearsOnlyItsOwnError(t *testing.T) {
	for retried, want := range map[instant]string{1: "the second's", 2: ""} {
		var s state
		s.record(result{Tick: 1, Outcome: GivenUp, Ended: 10}, errors.New("the first's"))
		s.record(result{Tick: 2, Outcome: GivenUp, Ended: 20}, errors.New("the second's"))
		s.record(result{Tick: retried, Outcome: Succeeded, Ended: 30}, nil)
		assert.Equal(t, want, s.Error, "tick %d was retried", retried)
	}
}
