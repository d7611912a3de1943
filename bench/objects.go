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

type contest struct {
	Counter *mp.Value[int]
	Line    *mp.Barrier // at the start and at the finish
	Count   int
}

var contend = worker.Register("contend", func(ctx context.Context, c contest) (struct{}, error) {
	_, err := c.Line.Wait(ctx)
	for i := 0; i < c.Count && err == nil; i++ {
		_, err = c.Counter.Update(ctx, func(n int) int { return n + 1 })
	}
	if err == nil {
		_, err = c.Line.Wait(ctx)
	}
	return struct{}{}, err
})

// sharedCounter has two processes make count additions between them.
func sharedCounter(ctx context.Context, count int) (time.Duration, error) {
	counter, err1 := mp.NewValue(ctx, 0)
	line, err2 := mp.NewBarrier(ctx, 3)
	if err := errors.Join(err1, err2); err != nil {
		return 0, err
	}
	group, err := mp.StartGroup(ctx, 2, contend, contest{counter, line, count / 2})
	if err != nil {
		return 0, err
	}
	_, err1 = line.Wait(ctx)
	began := time.Now()
	_, err2 = line.Wait(ctx)
	elapsed := time.Since(began)
	_, err = group.Wait(ctx)
	total, loadErr := counter.Load(ctx)
	return elapsed, errors.Join(err1, err2, err, expect(total, count/2*2, loadErr), counter.Free(), line.Free(), group.Free())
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
