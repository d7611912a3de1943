package main

import (
	"bytes"
	"context"
	"time"
)

// These peers stay inside one process, so they show what the machine allows.

// memoryCopy copies 1 MiB between the same two buffers, which stay in the CPU's caches.
func memoryCopy(_ context.Context, count int) (time.Duration, error) {
	from, to := bytes.Repeat([]byte{1}, 1<<20), make([]byte, 1<<20)
	return timed(count, func(i int) error {
		from[len(from)-1] = byte(i)
		return expect(to[copy(to, from)-1], byte(i), nil)
	})
}

// memoryClone copies 1 MiB into new memory each time, as a Get must.
func memoryClone(_ context.Context, count int) (time.Duration, error) {
	from := bytes.Repeat([]byte{1}, 1<<20)
	return timed(count, func(i int) error {
		from[len(from)-1] = byte(i)
		return expect(bytes.Clone(from)[len(from)-1], byte(i), nil)
	})
}

// channelRoundTrip is queueRoundTrip between goroutines, which copy nothing.
func channelRoundTrip(ctx context.Context, count int) (time.Duration, error) {
	in, out := make(chan []byte, 1), make(chan []byte, 1)
	defer close(in)
	go func() {
		for message := range in {
			out <- message
		}
	}()
	return exchange(ctx, count,
		func(_ context.Context, message []byte) error { in <- message; return nil },
		func(context.Context) ([]byte, error) { return <-out, nil })
}

// channelOneWay sends a new slice each time, since the receiver keeps it.
func channelOneWay(_ context.Context, count int) (elapsed time.Duration, err error) {
	data, began := make(chan []byte, 1024), time.Now()
	go func() {
		for i := range count {
			message := make([]byte, 64)
			message[63] = byte(i)
			data <- message
		}
	}()
	for i := range count {
		err = expect((<-data)[63], byte(i), err)
	}
	return time.Since(began), err
}
