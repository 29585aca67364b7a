package ctxutil_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/internal/ctxutil"
)

func TestItEndsAsAStandardContextDoes(t *testing.T) {
	errParent := errors.New("the parent's cause")
	for _, watched := range []bool{false, true} {
		for _, cause := range []error{context.DeadlineExceeded, context.Canceled, errParent} {
			synctest.Test(t, func(t *testing.T) {
				parent, cancelParent := context.WithCancelCause(t.Context())
				defer cancelParent(nil)
				ctx := ctxutil.LazyDeadline(parent, time.Now().Add(time.Second))
				defer ctx.Cancel()
				var seen context.Context = ctx
				if watched {
					child, cancel := context.WithCancel(ctx)
					defer cancel()
					seen = child
				}
				time.Sleep(time.Second - time.Nanosecond)
				require.NoError(t, seen.Err())
				map[error]func(){
					context.DeadlineExceeded: func() { time.Sleep(time.Nanosecond) }, context.Canceled: ctx.Cancel, errParent: func() { cancelParent(errParent) },
				}[cause]()
				synctest.Wait()
				assert.Equal(t, cause, context.Cause(seen))
				<-seen.Done()
			})
		}
	}
}
