package group

import (
	"errors"
	"fmt"
	"maps"
)

// Answers collects what a reply says of each partition.
type Answers[T any] map[Partition]answer[T]

type answer[T any] struct {
	value T
	err   error
}

var errUnanswered = errors.New("the reply leaves it out")

// Add notes a partition's value, or its error.
func (a Answers[T]) Add(topic string, index int32, value T, err error) {
	a[Partition{topic, index}] = answer[T]{value, err}
}

// For returns the values of the partitions that were asked for. If any has none, it also
// returns an error that starts with doing.
func (a Answers[T]) For(asked []Partition, doing string) (values map[Partition]T, err error) {
	values = map[Partition]T{}
	for _, p := range asked {
		switch answer, answered := a[p]; {
		case !answered:
			err = fmt.Errorf("%s %s: %w", doing, p, errUnanswered)
		case answer.err != nil:
			err = fmt.Errorf("%s %s: %w", doing, p, answer.err)
		default:
			values[p] = answer.value
		}
	}
	return values, err
}

// Committed takes the results of For, and leaves out the negative offsets, with which
// Kafka says that there is no commit.
func Committed(commits map[Partition]Commit, err error) (map[Partition]Commit, error) {
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(commits, func(_ Partition, c Commit) bool { return c.Offset < 0 })
	return commits, nil
}
