package poolworker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"dragonmp.example/internal/killtimer"
	"dragonmp.example/internal/session"
	"dragonmp.example/internal/shm"
	"dragonmp.example/internal/task"
)

// A guard stops the running item when its time is up or its call is cancelled:
// first through its context, and after the grace period by killing the worker.
type guard struct {
	session *session.Session
	parent  context.Context

	// These belong to the worker's goroutine.
	ctx       context.Context // lasts until it is cancelled, so most items share one
	timed     context.Context
	stopTimed context.CancelFunc
	tag       Tag
	timeout   time.Duration
	deadline  killtimer.Timer
	asked     answer

	nudges atomic.Uint64

	mu     sync.Mutex
	call   session.Handle
	cancel context.CancelFunc
	doom   *time.Timer // running while a cancelled item has not returned
}

func newGuard(parent context.Context, s *session.Session) *guard {
	g := &guard{session: s, parent: parent}
	g.ctx, g.cancel = context.WithCancel(parent)
	task.OnNudge(g.check)
	return g
}

// follow says which call the worker is serving, if any.
func (g *guard) follow(call session.Handle) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.call = call
	if g.doom != nil {
		g.doom.Stop()
		g.doom = nil
		g.ctx, g.cancel = context.WithCancel(g.parent)
	}
}

// An answer is whether a call on another node was wanted after some number of nudges.
type answer struct {
	call   session.Handle
	nudges uint64
	wanted bool
}

// wanted asks another node only once for each call and each nudge.
func (g *guard) wanted(call session.Handle) bool {
	if g.session.IsLocal(call) {
		return g.session.Exists(call)
	}
	if nudges := g.nudges.Load(); g.asked.call != call || g.asked.nudges != nudges {
		g.asked = answer{call, nudges, g.session.Exists(call)}
	}
	return g.asked.wanted
}

// check cancels the running item if its call is gone.
func (g *guard) check() {
	g.nudges.Add(1)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.call == (session.Handle{}) || g.doom != nil || g.session.Exists(g.call) {
		return
	}
	g.cancel()
	var doom *time.Timer
	doom = time.AfterFunc(session.DefaultGrace, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.doom == doom {
			killtimer.KillSelf()
		}
	})
	g.doom = doom
}

// begin returns the context for an item.
func (g *guard) begin(tag Tag, timeout time.Duration) context.Context {
	if timeout == 0 {
		return g.ctx
	}
	activity := shm.Activity{Task: uint64(tag)}
	limit := min(timeout, 100*365*24*time.Hour) + session.DefaultGrace
	activity.Deadline = shm.Now() + int64(limit)
	g.session.Node.Announce(activity)
	g.deadline.Arm(limit)
	g.tag, g.timeout = tag, timeout
	g.timed, g.stopTimed = context.WithTimeout(g.ctx, timeout)
	return g.timed
}

// end takes the item's own error, and returns the one to report.
func (g *guard) end(err error) error {
	if g.timed == nil {
		return err
	}
	g.deadline.Disarm()
	g.session.Node.Announce(shm.Activity{Task: uint64(g.tag)})
	deadline, _ := g.timed.Deadline()
	g.stopTimed()
	g.timed = nil
	switch {
	case time.Now().Before(deadline):
		return err
	case err == nil:
		err = context.DeadlineExceeded
	case !errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("%w: %w", context.DeadlineExceeded, err)
	}
	return fmt.Errorf("ran past its timeout of %v: %w", g.timeout, err)
}
