package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"

	"dragonmp.example/internal/agent"
	"dragonmp.example/internal/codec"
	"dragonmp.example/internal/control"
	"dragonmp.example/internal/session"
	"dragonmp.example/internal/shm"
)

// A child's outcome is one of these bytes, which is also its exit code, and then
// its result or its error.
const (
	outcomeResult = 0
	outcomeError  = 1
)

// Serve runs the function that this process was started for, and exits.
func Serve() {
	// C libraries often need all of their calls to come from one thread.
	runtime.LockOSThread()
	// Only runtime.Goexit gets as far as this.
	defer func() {
		fail(errors.New("the function called runtime.Goexit, as t.Fatal does; return an error instead"))
	}()
	s, err := session.Get()
	if err != nil {
		fail(err)
	}
	agent.SetProcessName(cmp.Or(s.Assignment.Name, programName()))
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go followLifeline(s.Lifeline, cancel)

	o := session.Begin(s.HandleOf(s.Assignment.Record), shm.OpStore)
	o.Payload.Raw([]byte{outcomeResult})
	err = run(ctx, s, &o.Payload)
	if err == nil {
		if err = storeOutcome(o); err == nil {
			os.Exit(outcomeResult)
		}
		err = fmt.Errorf("result of %s: %w", s.Assignment.Function, err)
	}
	o.Again(shm.OpStore)
	o.Payload.Raw([]byte{outcomeError})
	EncodeError(&o.Payload, err)
	if storeErr := storeOutcome(o); storeErr != nil {
		fail(errors.Join(err, storeErr))
	}
	os.Exit(outcomeError)
}

func run(ctx context.Context, s *session.Session, out *codec.Buffer) error {
	runner, err := Lookup(s.Assignment.Function, s.Assignment.Signature)
	if err != nil {
		return err
	}
	argument := s.HandleOf(s.Assignment.Argument)
	o := session.Begin(argument, shm.OpView)
	defer o.End()
	if err := o.Do(context.Background()); err != nil {
		return err
	}
	// No one else frees the argument while this process lives.
	return runner(ctx, o.Out, func() error { return session.Free(argument) }, out)
}

// storeOutcome succeeds if the record is gone, as no one wants the outcome then.
func storeOutcome(o *session.Op) error {
	o.Carry(o.Payload.Parts(), o.Payload.Handles())
	if err := o.Do(context.Background()); !errors.Is(err, shm.ErrClosed) {
		return err
	}
	return nil
}

func fail(err error) {
	fmt.Fprintln(os.Stderr, "dragonmp: worker:", err)
	os.Exit(2)
}

// Outcome reads what a process that has ended left in its record: a result,
// which it passes to decode, or an error. It reports false if there is neither,
// or if the process then failed on its way out, as the race detector makes it.
func Outcome(ctx context.Context, record session.Handle, exit control.Exit, decode func([]byte) error) (returned bool, failure, err error) {
	err = session.View(ctx, record, func(data []byte) error {
		if returned = len(data) > 0 && (exit.Signal != 0 || exit.Code == int(data[0])); !returned {
			return nil
		}
		switch {
		case len(data) == 1:
			failure = errReleased
		case data[0] == outcomeError:
			failure = DecodeError(data[1:])
		default:
			failure = decode(data[1:])
		}
		return nil
	})
	return returned, failure, err
}

// ReleaseOutcome frees a large result, and leaves an error in its place.
func ReleaseOutcome(record session.Handle) {
	o := session.Begin(record, shm.OpStore)
	defer o.End()
	o.Payload.Raw([]byte{outcomeResult})
	_ = storeOutcome(o)
}

var errReleased = errors.New("the process's large result was released when its starter read it; send the handle before calling Wait")

var onNudge atomic.Pointer[func()]

// OnNudge sets what this process does when it is nudged.
func OnNudge(fn func()) { onNudge.Store(&fn) }

// followLifeline obeys the agent, and ends this process and its group when the
// agent dies.
func followLifeline(fd int, terminate func()) {
	_ = syscall.SetNonblock(fd, true)
	lifeline := os.NewFile(uintptr(fd), "lifeline")
	var message [1]byte
	for {
		if _, err := lifeline.Read(message[:]); err != nil {
			_ = syscall.Kill(0, syscall.SIGKILL)
			return
		}
		if message[0] == control.LifelineTerminate {
			terminate()
		} else if fn := onNudge.Load(); fn != nil {
			(*fn)()
		}
	}
}
