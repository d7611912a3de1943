package pool

import (
	"context"
	"sync/atomic"
	"time"
)

// An abortable is a context that supervisors can end with a cause. It derives the real one
// only for a wait that sleeps, or for an abort, so a quick call never pays for that.
type abortable struct {
	parent  context.Context
	derived atomic.Pointer[derivedContext]
}

type derivedContext struct {
	context.Context
	cancel context.CancelCauseFunc
}

func (a *abortable) derive() *derivedContext {
	if a.derived.Load() == nil {
		d := new(derivedContext)
		if d.Context, d.cancel = context.WithCancelCause(a.parent); !a.derived.CompareAndSwap(nil, d) {
			d.cancel(nil)
		}
	}
	return a.derived.Load()
}

func (a *abortable) Deadline() (time.Time, bool) { return a.parent.Deadline() }
func (a *abortable) Done() <-chan struct{}       { return a.derive().Done() }
func (a *abortable) Value(key any) any           { return a.derive().Value(key) }

func (a *abortable) Err() error {
	if d := a.derived.Load(); d != nil {
		return d.Err()
	}
	return a.parent.Err()
}

func (a *abortable) abort(cause error) { a.derive().cancel(cause) }

// release follows the last wait.
func (a *abortable) release() {
	if d := a.derived.Load(); d != nil {
		d.cancel(nil)
	}
}
