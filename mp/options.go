package mp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"dragonmp.example/internal/config"
	"dragonmp.example/internal/session"
	"dragonmp.example/internal/shm"
)

// An Option adjusts a new object or process. Each says what it applies to;
// giving it to anything else is an error.
type Option struct {
	name  string
	scope scope
	apply func(*options) error
}

type scope uint8

const (
	forProcess scope = 1 << iota
	forQueue
	forOther

	forObject = forQueue | forOther
)

type options struct {
	session  *session.Session
	node     int
	capacity int
	wait     config.WaitMode
	returns  config.ReturnMode
	launch   session.Launch
}

// configure attaches to the job, and applies opts over its settings.
func configure(ctx context.Context, what scope, opts []Option) (*options, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s, err := session.Get()
	if err != nil {
		return nil, err
	}
	o := &options{session: s, wait: s.Settings.UserWait, returns: s.Settings.UserReturn}
	o.launch.Grace = session.DefaultGrace
	for _, opt := range opts {
		if opt.apply == nil {
			continue
		}
		if opt.scope&what == 0 {
			return nil, fmt.Errorf("the option %s does not apply here", opt.name)
		}
		if err := opt.apply(o); err != nil {
			return nil, fmt.Errorf("%s: %w", opt.name, err)
		}
	}
	return o, nil
}

func (o *options) spec(kind shm.Kind) shm.Spec { return shm.Spec{Kind: kind, Wait: o.wait} }

// Capacity limits a queue to a number of messages, so that Put waits for room.
// Without it a queue grows until the node's memory pool is full.
func Capacity(messages int) Option {
	return Option{"Capacity", forQueue, func(o *options) error {
		if messages <= 0 {
			return fmt.Errorf("%d is not a positive number; leave the option out for no limit", messages)
		}
		o.capacity = messages
		return nil
	}}
}

// A WaitMode says how a call waits for an object.
type WaitMode int

// The wait modes.
const (
	AdaptiveWait = WaitMode(config.AdaptiveWait) // spin for a moment, then sleep
	IdleWait     = WaitMode(config.IdleWait)     // sleep at once
	SpinWait     = WaitMode(config.SpinWait)     // never sleep
)

// WithWaitMode sets how every process waits for an object. The default is
// DRAGON_USER_WAIT_MODE.
func WithWaitMode(mode WaitMode) Option {
	return Option{"WithWaitMode", forObject, func(o *options) error {
		if mode < AdaptiveWait || mode > SpinWait {
			return fmt.Errorf("%d is not AdaptiveWait, IdleWait or SpinWait", mode)
		}
		o.wait = config.WaitMode(mode)
		return nil
	}}
}

// A ReturnMode says how far a message gets before its send returns. On the
// queue's own node, the send is the deposit, so only [WhenReceived] differs.
type ReturnMode int

// The return modes.
const (
	WhenDeposited = ReturnMode(config.WhenDeposited) // it is in the queue
	WhenImmediate = ReturnMode(config.WhenImmediate) // the send has begun
	WhenBuffered  = ReturnMode(config.WhenBuffered)  // the sender may reuse its data
	WhenReceived  = ReturnMode(config.WhenReceived)  // a receiver has taken it
)

// WithReturnMode sets when sends to a queue return. The default is
// DRAGON_USER_RETURN_WHEN_MODE.
func WithReturnMode(mode ReturnMode) Option {
	return Option{"WithReturnMode", forQueue, func(o *options) error {
		if mode < WhenDeposited || mode > WhenReceived {
			return fmt.Errorf("%d is not WhenDeposited, WhenImmediate, WhenBuffered or WhenReceived", mode)
		}
		o.returns = config.ReturnMode(mode)
		return nil
	}}
}

// Name names a process, for [worker.Self] and for tools such as top. The default
// is the name of its function.
func Name(name string) Option {
	return Option{"Name", forProcess, func(o *options) error {
		o.launch.Name = name
		return nil
	}}
}

// Env adds variables, each of the form "NAME=value", to the environment that a
// process inherits.
func Env(variables ...string) Option {
	variables = slices.Clone(variables)
	return Option{"Env", forProcess, func(o *options) error {
		for _, v := range variables {
			if strings.IndexByte(v, '=') < 1 || strings.ContainsRune(v, 0) {
				return fmt.Errorf("%q is not of the form NAME=value", v)
			}
		}
		o.launch.Env = append(o.launch.Env, variables...)
		return nil
	}}
}

// Dir sets a process's working folder.
func Dir(path string) Option {
	return Option{"Dir", forProcess, func(o *options) error {
		o.launch.Dir = path
		return nil
	}}
}

// Stdout sends a process's standard output to w, byte for byte, instead of to the
// job's. Wait returns only after the last write. It may be the same writer as
// [Stderr]'s: one goroutine writes to both.
func Stdout(w io.Writer) Option {
	return Option{"Stdout", forProcess, func(o *options) error {
		o.launch.Output.Stdout = w
		return checkWriter(w)
	}}
}

// Stderr is [Stdout] for standard error. An [ExitError] still has its last lines.
func Stderr(w io.Writer) Option {
	return Option{"Stderr", forProcess, func(o *options) error {
		o.launch.Output.Stderr = w
		return checkWriter(w)
	}}
}

func checkWriter(w io.Writer) error {
	if w == nil {
		return errors.New("the writer is nil; use io.Discard to drop the output")
	}
	return nil
}

// GracePeriod sets how long a process has to end by itself after
// [Process.Terminate]. The default is one second.
func GracePeriod(d time.Duration) Option {
	return Option{"GracePeriod", forProcess, func(o *options) error {
		if d < 0 {
			return fmt.Errorf("%v is negative", d)
		}
		o.launch.Grace = d
		return nil
	}}
}
