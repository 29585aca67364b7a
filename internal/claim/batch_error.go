package claim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// BatchError is published as middleware.BatchError, which documents it.
type BatchError map[int]error

// Error gives the count and the first failure.
func (e BatchError) Error() string {
	failed := e.failed()
	if len(failed) == 0 {
		return "no message of the batch has failed"
	}
	return fmt.Sprintf("%d of the batch's messages failed, first that at %d: %v", len(failed), failed[0], e[failed[0]])
}

func (e BatchError) failed() []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e)), func(i int) bool { return e[i] == nil })
}

// AsBatchError returns the failures that err names, if it is a BatchError
// or only adds text to one.
//
// The members that it does not name are marked as done, so anything less certain
// is taken for a failure of the whole batch: advice such as Permanent around it, a
// join with other errors, or a wrapper around one that names nobody.
func AsBatchError(err error) (_ BatchError, ok bool) {
	for wrapped := false; err != nil; err, wrapped = errors.Unwrap(err), true {
		switch err := err.(type) { //nolint:errorlint // Each link of the chain is looked at.
		case *advised, *uncertain:
			return nil, false
		case BatchError:
			return err, !wrapped || len(err.failed()) > 0
		}
	}
	return nil, false
}

// IsSuccess reports whether a batch handler's error is nil, or names nobody.
func IsSuccess(err error) bool {
	named, ok := AsBatchError(err)
	return err == nil || ok && len(named.failed()) == 0
}

// SoleFailure returns what a batch handler's error means for its only message.
func SoleFailure(err error) error {
	named, ok := AsBatchError(usable(err))
	if !ok {
		return err
	}
	for index, failure := range named {
		if index != 0 && failure != nil {
			return Uncertain(misnamed(index, err))
		}
	}
	return named[0]
}

func misnamed(index int, err error) error {
	return fmt.Errorf("the BatchError names the index %d, which the handler was not given: %w", index, err)
}
