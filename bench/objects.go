package main

import (
	"context"
	"errors"
	"time"

	"dragonmp.example/mp"
	"dragonmp.example/worker"
)

const dictKeys = 1000

// dictPutAndGet counts a put and a get as one operation.
func dictPutAndGet(ctx context.Context, count int) (time.Duration, error) {
	d, err := mp.NewDict[int, int](ctx)
	if err != nil {
		return 0, err
	}
	elapsed, err := timed(count, func(i int) error {
		if err := d.Put(ctx, i%dictKeys, i); err != nil {
			return err
		}
		got, _, err := d.Get(ctx, i%dictKeys)
		return expect(got, i, err)
	})
	return elapsed, errors.Join(err, d.Free())
}

var echoPipe = worker.Register("echo pipe", func(ctx context.Context, end *mp.Conn[[]byte]) (struct{}, error) {
	for message, err := range end.All(ctx) {
		if err == nil {
			err = end.Send(ctx, message)
		}
		if err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, nil
})

func pipeRoundTrip(ctx context.Context, count int) (time.Duration, error) {
	ours, theirs, err := mp.Pipe[[]byte](ctx)
	if err != nil {
		return 0, err
	}
	child, err := mp.Start(ctx, echoPipe, theirs)
	if err := errors.Join(err, theirs.Close()); err != nil {
		return 0, err
	}
	elapsed, err := exchange(ctx, count, ours.Send, ours.Recv)
	closeErr := ours.Close()
	_, waitErr := child.Wait(ctx)
	return elapsed, errors.Join(err, closeErr, waitErr)
}
