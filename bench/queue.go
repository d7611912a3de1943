package main

import (
	"context"
	"errors"
	"time"

	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

type queuePair struct{ In, Out *mp.Queue[[]byte] }

var echo = worker.Register("echo", func(ctx context.Context, q queuePair) (struct{}, error) {
	for message, err := range q.In.All(ctx) {
		if err == nil {
			err = q.Out.Put(ctx, message)
		}
		if err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, nil
})

func lastNode(ctx context.Context) mp.Option {
	nodes, _ := mp.Nodes(ctx) // the call that takes the option fails in the same way
	return mp.OnNode(len(nodes) - 1)
}

func queueRoundTrip(ctx context.Context, count int) (time.Duration, error) {
	far := lastNode(ctx)
	in, err1 := mp.NewQueue[[]byte](ctx, far)
	out, err2 := mp.NewQueue[[]byte](ctx)
	if err := errors.Join(err1, err2); err != nil {
		return 0, err
	}
	child, err := mp.Start(ctx, echo, queuePair{in, out}, far)
	if err != nil {
		return 0, err
	}
	elapsed, err := exchange(ctx, count, in.Put, out.Get)
	closeErr := in.Close()
	_, waitErr := child.Wait(ctx)
	return elapsed, errors.Join(err, closeErr, waitErr, in.Free(), out.Free())
}

// exchange times round trips of 64 bytes.
func exchange(ctx context.Context, count int, send func(context.Context, []byte) error, receive func(context.Context) ([]byte, error)) (time.Duration, error) {
	message := make([]byte, 64)
	return timed(count, func(i int) error {
		message[63] = byte(i)
		if err := send(ctx, message); err != nil {
			return err
		}
		reply, err := receive(ctx)
		if err != nil {
			return err
		}
		return expect(reply[63], byte(i), nil)
	})
}

// A stream is count messages of length elements, each ending in its own number.
type stream[E byte | float64] struct {
	Data          *mp.Queue[[]E]
	Go            *mp.Queue[struct{}]
	Count, Length int
}

func produce[E byte | float64](ctx context.Context, s stream[E]) (struct{}, error) {
	message := make([]E, s.Length)
	for i := range message {
		message[i] = E(i)
	}
	err := s.Data.Put(ctx, message) // to say that it is ready
	if err == nil {
		_, err = s.Go.Get(ctx)
	}
	for i := 0; i < s.Count && err == nil; i++ {
		message[s.Length-1] = E(byte(i))
		err = s.Data.Put(ctx, message)
	}
	return struct{}{}, err
}

type producer[E byte | float64] struct {
	fn     *worker.Func[stream[E], struct{}]
	length int
	reuse  bool // the receiver keeps one buffer
}

var (
	smallBytes  = producer[byte]{worker.Register("produce bytes", produce[byte]), 64, false}
	largeBytes  = producer[byte]{smallBytes.fn, 1 << 20, false}
	reusedBytes = producer[byte]{smallBytes.fn, 1 << 20, true}
	largeFloats = producer[float64]{worker.Register("produce floats", produce[float64]), 1 << 17, false}
)

// oneWay times from the signal to begin until the last message has arrived.
func oneWay[E byte | float64](p producer[E]) measure {
	return func(ctx context.Context, count int) (time.Duration, error) {
		data, err1 := mp.NewQueue[[]E](ctx)
		begin, err2 := mp.NewQueue[struct{}](ctx)
		if err := errors.Join(err1, err2); err != nil {
			return 0, err
		}
		child, err := mp.Start(ctx, p.fn, stream[E]{data, begin, count, p.length}, lastNode(ctx))
		if err == nil {
			_, err = data.Get(ctx)
		}
		if err != nil {
			return 0, err
		}
		began := time.Now()
		err = begin.Put(ctx, struct{}{})
		var message []E
		for i := 0; i < count && err == nil; i++ {
			if p.reuse {
				err = data.GetInto(ctx, &message)
			} else {
				message, err = data.Get(ctx)
			}
			if err == nil {
				err = expect(message[p.length-1], E(byte(i)), nil)
			}
		}
		elapsed := time.Since(began)
		if err == nil {
			_, err = child.Wait(ctx)
		}
		return elapsed, errors.Join(err, data.Free(), begin.Free())
	}
}
