package main

import (
	"context"
	"errors"
	"runtime"
	"time"

	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

// A stream is Count messages, each of which holds its own number.
type stream[T any] struct {
	Data  *mp.Queue[T]
	Go    *mp.Queue[struct{}]
	Count int
}

// A producer is a kind of message, with the function that sends a stream of them.
type producer[T any] struct {
	fn       *worker.Func[stream[T], int64]
	numberOf func(*T) byte
	reuse    bool // the receiver keeps one buffer
}

// newProducer registers a sender, which returns how many allocations its loop made.
func newProducer[T any](name string, first func() T, number func(*T, byte), numberOf func(*T) byte) producer[T] {
	return producer[T]{numberOf: numberOf, fn: worker.Register(name, func(ctx context.Context, s stream[T]) (int64, error) {
		message := first()
		err := s.Data.Put(ctx, message) // to say that it is ready
		before := allocated()
		if err == nil {
			_, err = s.Go.Get(ctx)
		}
		for i := 0; i < s.Count && err == nil; i++ {
			number(&message, byte(i))
			err = s.Data.Put(ctx, message)
		}
		return allocated() - before, err
	})}
}

func sliceProducer[E byte | float64](name string, length int) producer[[]E] {
	first := func() []E {
		message := make([]E, length)
		for i := range message {
			message[i] = E(i)
		}
		return message
	}
	return newProducer(name, first, func(m *[]E, i byte) { (*m)[length-1] = E(i) }, func(m *[]E) byte { return byte((*m)[length-1]) })
}

type reading struct {
	ID     int
	Sensor string
	Value  float64
	Valid  bool
}

var (
	smallBytes  = sliceProducer[byte]("small bytes", 64)
	largeBytes  = sliceProducer[byte]("large bytes", 1<<20)
	reusedBytes = producer[[]byte]{largeBytes.fn, largeBytes.numberOf, true}
	largeFloats = sliceProducer[float64]("large floats", 1<<17)
	readings    = newProducer("readings", func() reading { return reading{Sensor: "north-gate", Value: 21.5, Valid: true} },
		func(r *reading, i byte) { r.ID = 1<<20 | int(i) }, func(r *reading) byte { return byte(r.ID) })
)

func allocated() int64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.Mallocs)
}

// oneWay times from the signal to begin until the last message has arrived.
func oneWay[T any](p producer[T]) measure {
	return func(ctx context.Context, count int) (time.Duration, error) {
		elapsed, _, err := p.run(ctx, count)
		return elapsed, err
	}
}

// allocations counts those of sender and receiver together. It gives whole allocations
// a message, as package testing does, so that the runtime's own few do not count.
func allocations[T any](p producer[T]) gauge[int64] {
	return func(ctx context.Context, count int) (int64, error) {
		_, made, err := p.run(ctx, count)
		return made - made%int64(count), err
	}
}

func (p producer[T]) run(ctx context.Context, count int) (elapsed time.Duration, allocations int64, err error) {
	data, err1 := mp.NewQueue[T](ctx)
	begin, err2 := mp.NewQueue[struct{}](ctx)
	if err := errors.Join(err1, err2); err != nil {
		return 0, 0, err
	}
	child, err := mp.Start(ctx, p.fn, stream[T]{data, begin, count}, lastNode(ctx))
	if err == nil {
		_, err = data.Get(ctx)
	}
	if err != nil {
		return 0, 0, err
	}
	before, began := allocated(), time.Now()
	err = begin.Put(ctx, struct{}{})
	var message T
	for i := 0; i < count && err == nil; i++ {
		if p.reuse {
			err = data.GetInto(ctx, &message)
		} else {
			message, err = data.Get(ctx)
		}
		if err == nil {
			err = expect(p.numberOf(&message), byte(i), nil)
		}
	}
	elapsed, allocations = time.Since(began), allocated()-before
	if err == nil {
		var theirs int64
		theirs, err = child.Wait(ctx)
		allocations += theirs
	}
	return elapsed, allocations, errors.Join(err, data.Free(), begin.Free())
}
