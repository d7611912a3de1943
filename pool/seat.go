package pool

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"dragonmp.example/internal/codec"
	"dragonmp.example/internal/control"
	"dragonmp.example/internal/poolworker"
	"dragonmp.example/internal/session"
	"dragonmp.example/internal/shm"
	"dragonmp.example/internal/task"
	"dragonmp.example/mp"
)

// A seat is a place for one worker, which its supervisor keeps filled.
type seat struct {
	crew         *crew
	site         *site
	index        int
	inbox, ready session.Handle
	process      atomic.Pointer[session.Process]
}

const (
	// A replacement that fails to start this many times in a row ends the pool.
	startAttempts = 5
	// After a failed start, or a death with no item running, the next start waits
	// this long, and twice as long each time that it happens again at once.
	firstRestartDelay   = 5 * time.Millisecond
	longestRestartDelay = time.Second
)

// supervise returns nil when the crew is dismissed or halted, and an error if the
// seat cannot be filled.
func (s *seat) supervise() error {
	c := s.crew
	var delay time.Duration
	for filled, failures := false, 0; ; {
		began := time.Now()
		life, err := s.employ(func() {
			if !filled {
				c.seatFilled()
			}
			filled, failures = true, 0
		})
		switch {
		case c.ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		case c.employed.Err() != nil:
			return nil
		case life.startErr != nil:
			if failures++; !filled {
				return life.startErr
			} else if failures == startAttempts {
				return fmt.Errorf("a worker could not be replaced: %w", life.startErr)
			}
		}
		if life.useful || time.Since(began) > longestRestartDelay && life.startErr == nil {
			delay = 0
			continue
		}
		delay = min(max(2*delay, firstRestartDelay), longestRestartDelay)
		select {
		case <-time.After(delay):
		case <-c.ctx.Done():
			return nil
		case <-c.employed.Done():
			return nil
		}
	}
}

// A life is how one worker's time in a seat went.
type life struct {
	startErr error // it never became ready
	useful   bool  // it retired, or died of an item
}

// employ runs one worker from its start to its end.
func (s *seat) employ(onReady func()) (life, error) {
	c := s.crew
	p, err := s.start()
	if err != nil {
		return life{startErr: err}, nil
	}
	s.process.Store(p)
	defer func() { _ = p.Free() }()
	defer context.AfterFunc(c.ctx, func() { _ = c.pool.session.Signal(control.Kill, p.Record()) })()

	// The waits need no context: the kill above ends them.
	ctx := context.Background()
	ready, ended := session.Begin(s.ready, shm.OpGet), session.Begin(p.Record(), shm.OpAwaitConclusion)
	defer ready.End()
	defer ended.End()
	var either session.Select
	either.Set(ready, ended)
	// Close need not wait for the initializer of a replacement that will get no work.
	spare := context.AfterFunc(c.employed, func() { _ = c.pool.session.Signal(control.Terminate, p.Record()) })
	first, err := either.Do(ctx)
	spare()
	if err != nil {
		return life{}, err
	}
	if first != 0 { // it may have become ready just before it ended
		ready.NoWait = true
	}
	wasReady := first == 0 || ready.Do(ctx) == nil
	if wasReady {
		onReady()
	}
	exit, err := session.AwaitExit(ctx, p.Record())
	if err != nil || c.ctx.Err() != nil {
		return life{}, err
	}
	return s.review(p, exit, wasReady)
}

// review deals with the way in which a worker ended.
func (s *seat) review(p *session.Process, exit control.Exit, wasReady bool) (life, error) {
	c := s.crew
	var farewell poolworker.Farewell
	returned, failure, err := task.Outcome(c.ctx, p.Record(), &exit, func(data []byte) (err error) {
		farewell, err = poolworker.Func.Result().Decode(data)
		return err
	})
	if !returned {
		failure = exitError(exit)
	}
	switch {
	case err != nil:
		return life{}, err
	case !wasReady:
		return life{startErr: failure}, nil
	case farewell.FinalizerError != nil:
		c.finalizerFailed(task.DecodeError(farewell.FinalizerError))
	case failure != nil && exit.Task == poolworker.Finalizing:
		c.finalizerFailed(failure)
	case failure != nil:
		lost, err := c.bury(&death{exit, failure, !returned})
		return life{useful: lost}, err
	}
	if c.results != nil {
		_, err = c.takeReceipt(exit.Owner)
	}
	return life{useful: true}, err
}

func exitError(exit control.Exit) *mp.ExitError { return (*mp.ExitError)(&exit.Death) }

func (s *seat) start() (*session.Process, error) {
	c, p := s.crew, s.crew.pool
	seat := poolworker.Seat{MaxTasks: p.maxTasks, Inbox: s.inbox, Ready: s.ready, Tasks: s.site.tasks}
	if c.results != nil {
		seat.Results = c.results.channel
	}
	var handles []session.Handle
	hookOf := func(h *hook) *poolworker.Hook {
		if h == nil || h.executable != c.executable {
			return nil
		}
		handles = append(handles, h.handles...)
		return &h.Hook
	}
	seat.Initializer, seat.Finalizer = hookOf(p.initializer), hookOf(p.finalizer)
	var arg codec.Buffer
	if err := poolworker.Func.Arg().Encode(&arg, seat); err != nil {
		return nil, err
	}
	// A start cut short would leave a dying process that no one waits for.
	return p.session.Start(context.WithoutCancel(c.ctx), session.Launch{
		Function:   poolworker.FunctionName,
		Signature:  poolworker.Func.Def().Signature,
		Executable: c.executable,
		Argument:   arg.Parts(),
		Handles:    handles,
		Name:       "worker-" + strconv.Itoa(s.index),
		Node:       s.site.node,
		Rank:       s.index,
		Size:       p.workers,
		Defaults:   threadLimits(max(1, p.session.Nodes[s.site.node].CPUs/s.site.workers)),
		Grace:      session.DefaultGrace,
	})
}

// threadLimits keeps each worker from starting a thread for every CPU of its
// node. If the user has set OMP_NUM_THREADS, the BLAS libraries follow that.
func threadLimits(share int) []string {
	names := []string{"GOMAXPROCS", "OMP_NUM_THREADS"}
	if !session.UserSet("OMP_NUM_THREADS") {
		names = append(names, "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS")
	}
	for i := range names {
		names[i] += "=" + strconv.Itoa(share)
	}
	return names
}
