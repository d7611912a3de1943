package mp

import (
	"context"
	"errors"
	"iter"

	"dragonmp.example/internal/codec"
	"dragonmp.example/internal/config"
	"dragonmp.example/internal/session"
	"dragonmp.example/internal/shm"
)

// A Queue carries values of type T, first in, first out, between any number of
// senders and receivers.
//
// A message whose Put returned nil is delivered once, whole, and in its sender's
// order, even if the sender is killed straight after. If a sender dies inside Put,
// its message is delivered whole or not at all. A receiver that dies inside Get
// can lose the one message that it was taking.
type Queue[T any] struct {
	h       codec.Handle
	_       [0]*T
	payload payload[T]
}

// NewQueue makes an empty queue. Its options are [Capacity], [WithWaitMode],
// [WithReturnMode] and those of placement.
func NewQueue[T any](ctx context.Context, opts ...Option) (*Queue[T], error) {
	q := new(Queue[T])
	_, err := q.payload.codec()
	if err == nil {
		q.h, err = newChannel(ctx, session.KindQueue, opts)
	}
	if err != nil {
		return nil, wrap("NewQueue", err)
	}
	return q, nil
}

func newChannel(ctx context.Context, kind uint8, opts []Option) (session.Handle, error) {
	o, err := configure(ctx, forQueue, opts)
	if err != nil {
		return session.Handle{}, err
	}
	spec := o.spec(shm.KindChannel)
	if o.returns == config.WhenReceived {
		spec.Flags |= shm.Rendezvous
	}
	return o.session.Create(ctx, kind, spec, uint64(o.capacity))
}

func (q *Queue[T]) handle() session.Handle { return q.h }

// Put sends v, waiting while the queue is at its [Capacity]. It returns
// [ErrOutOfMemory], at once, if the memory pool cannot hold the message.
func (q *Queue[T]) Put(ctx context.Context, v T) error {
	o := session.Begin(q.h, shm.OpPut)
	defer o.End()
	err := q.payload.deliver(ctx, o, v)
	if err == nil && o.M != 0 {
		err = awaitReceipt(ctx, o)
	}
	return wrap("Queue.Put", err)
}

// awaitReceipt waits until the message that o sent has been taken. If ctx ends
// first it takes the message back, so that the Put had no effect.
func awaitReceipt(ctx context.Context, o *session.Op) error {
	number, place := o.N, o.M
	o.Again(shm.OpAwaitTaken)
	o.A = number
	err := o.Do(ctx)
	if err == nil || ctx.Err() == nil {
		return err
	}
	o.Again(shm.OpWithdraw)
	o.A, o.B = number, place
	if withdrawErr := o.Do(context.WithoutCancel(ctx)); withdrawErr != nil || o.N == 0 {
		return withdrawErr
	}
	return err
}

// TryPut sends v if there is room, and otherwise returns [ErrFull]. It does not
// wait for a receiver, even under [WhenReceived].
func (q *Queue[T]) TryPut(v T) error {
	o := session.Begin(q.h, shm.OpPut)
	defer o.End()
	o.NoWait = true
	return wrapTry("Queue.TryPut", q.payload.deliver(context.Background(), o, v), ErrFull)
}

// wrapTry is wrap for a call that gives notReady where it would have waited.
func wrapTry(call string, err, notReady error) error {
	if errors.Is(err, shm.ErrWouldBlock) {
		return notReady
	}
	return wrap(call, err)
}

// Get takes the oldest message, waiting for one if need be. Once the queue is
// closed and drained, it returns [ErrClosed].
func (q *Queue[T]) Get(ctx context.Context) (T, error) {
	o := session.Begin(q.h, shm.OpGet)
	defer o.End()
	v, err := q.payload.fetch(ctx, o)
	return v, wrap("Queue.Get", err)
}

// TryGet takes the oldest message if there is one, and otherwise returns
// [ErrEmpty], or [ErrClosed] if none can come.
func (q *Queue[T]) TryGet() (T, error) {
	o := session.Begin(q.h, shm.OpGet)
	defer o.End()
	o.NoWait = true
	v, err := q.payload.fetch(context.Background(), o)
	return v, wrapTry("Queue.TryGet", err, ErrEmpty)
}

// All yields messages until the queue is closed and drained. Any other error,
// such as the context's, is yielded once and ends the sequence.
func (q *Queue[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return untilEnd(func() (T, error) { return q.Get(ctx) }, func(err error) bool {
		return errors.Is(err, ErrClosed) && !errors.Is(err, shm.ErrFreed)
	})
}

// untilEnd yields what next returns, up to and including its first error,
// unless that is the proper end.
func untilEnd[T any](next func() (T, error), isEnd func(error) bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for {
			v, err := next()
			if err != nil && isEnd(err) || !yield(v, err) || err != nil {
				return
			}
		}
	}
}

// Close closes the queue for everyone, as with a channel: Put returns
// [ErrClosed], and so does Get once it has drained the queue. Closing it again
// does nothing.
func (q *Queue[T]) Close() error {
	return wrap("Queue.Close", session.Do(context.Background(), q.h, shm.OpClose))
}

// Free destroys the queue and the messages in it. Freeing it again does nothing.
func (q *Queue[T]) Free() error { return wrap("Queue.Free", session.Free(q.h)) }
